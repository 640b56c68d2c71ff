#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <map>
#include <optional>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

using Filter = std::function<Value(const Value& self, const Arguments& arguments)>;

Value on_text(const Value& self, const std::string& method, const Values& arguments = {}) {
  return call_string_method(text_of(self), method, {arguments});
}

template <class Number, class... Base>
std::optional<Number> number_in(const Value& text, Base... base) {
  const std::string digits = on_text(on_text(text, "strip"), "removeprefix", {"+"}).string();
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

/// Converts to a float. The result is undefined where Python's float() fails.
Value real_of(const Value& self) {
  if (self.is_number() || !self.is_defined()) return self.real();
  if (!self.is(Type::String)) return {};
  static const generate::Pattern kDecimal(R"(^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\z)", false);
  const std::string digits = on_text(self, "strip").string();
  return kDecimal.find_all(digits).empty() ? Value() : std::strtod(digits.c_str(), nullptr);
}

Value to_float(const Value& self, const Arguments& arguments) {
  const Value fallback = arguments.bind("default")[0];
  return real_of(self).or_else(fallback.is_defined() ? fallback : 0.0);
}

Value to_int(const Value& self, const Arguments& arguments) {
  const auto [fallback, given_base] = arguments.bind("default", "base");
  if (self.is_integral()) return self.integer();
  const int64_t base = given_base.or_else(10).integer();
  if (base < 2 || base > 36) fail("needs a base from 2 to 36");
  if (self.is(Type::String)) {
    const Value digits = base == 16 ? on_text(self, "removeprefix", {"0x"}) : self;
    if (const std::optional<int64_t> number = number_in<int64_t>(digits, static_cast<int>(base))) return *number;
  }
  const Value real = real_of(self);
  if (!real.is_defined()) return fallback.is_defined() ? fallback : 0;
  if (!(std::abs(real.real()) < 0x1p62)) fail("{} is too large", repr_of(real));
  return static_cast<int64_t>(real.real());
}

Value rounded(const Value& self, const Arguments& arguments) {
  const auto [precision, given_method] = arguments.bind("precision", "method");
  const int64_t digits = precision.or_else(0).integer();
  const std::string method = given_method.or_else("common").string();
  if (digits < 0 || digits > 30) fail("hexcast rounds only to 0 to 30 digits");
  if (method == "common") return self.is_integral() ? self : real_of(format("{:.{}f}", self.real(), digits));
  if (method != "floor" && method != "ceil") fail("has no method {}", method);
  const double scale = std::pow(10.0, digits);
  return (method == "floor" ? std::floor(self.real() * scale) : std::ceil(self.real() * scale)) / scale;
}

/// Unlike str.title, a word begins only after white space, a hyphen or an opening bracket.
Value title_words(const Value& self, const Arguments&) {
  static const generate::Pattern kPieces(R"([-\s({\[<]+|[^-\s({\[<]+)", false);
  const std::string text = text_of(self);
  std::string result;
  for (const std::string_view piece : kPieces.find_all(text)) {
    const size_t first = generate::character_length(piece);
    result += on_text(std::string(piece.substr(0, first)), "upper").string();
    result += on_text(std::string(piece.substr(first)), "lower").string();
  }
  return result;
}

Value indent_lines(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Value margin = width.is(Type::String) ? width : apply_operator("*", " ", width.or_else(4));
  const Values lines = on_text(self.string() + "\n", "splitlines").items();
  std::string result = (is_true(first) ? margin.string() : "") + lines[0].string();
  for (size_t i = 1; i < lines.size(); ++i)
    result += "\n" + (is_true(lines[i]) || is_true(blank) ? margin.string() : "") + lines[i].string();
  return result;
}

int64_t length_of(const Value& self) {
  return self.is(Type::String) ? std::ssize(generate::code_points_of(self.string())) : std::ssize(items_of(self));
}

Value truncate_text(const Value& self, const Arguments& arguments) {
  const auto [given_length, cuts_words, given_end, leeway] = arguments.bind("length", "killwords", "end", "leeway");
  const Value length = given_length.or_else(255);
  const Value end = given_end.or_else("...");
  if (length.integer() < length_of(end)) fail("needs a length of at least {}", length_of(end));
  if (length_of(self) <= apply_operator("+", length, leeway.or_else(5)).integer()) return self;
  const Value start = slice(self, 0, length.integer() - length_of(end), nullptr);
  return apply_operator("+", is_true(cuts_words) ? start : look_up(on_text(start, "rsplit", {" ", 1}), 0), end);
}

/// `path` is a key, an index, or several of them as in "function.name". Without a path, the result is the item itself.
Value attribute_of(Value item, const Value& path) {
  if (!path.is(Type::String)) return path.is_given() ? look_up(item, path) : item;
  for (const std::string& part : split(path.string(), '.')) {
    const std::optional<int64_t> index = number_in<int64_t>(part);
    item = look_up(item, index ? Value(*index) : Value(part));
  }
  return item;
}

/// Jinja sorts and compares strings without regard to case, unless it is asked to.
auto key_function(const Value& path, const Value& is_case_sensitive) {
  return [=](const Value& item) {
    const Value key = attribute_of(item, path);
    return key.is(Type::String) && !is_true(is_case_sensitive) ? on_text(key, "lower") : key;
  };
}

Value sorted_by(Values items, const std::function<Value(const Value&)>& key_of, const Value& is_reversed) {
  // Each key is wrapped in a list, so that equal keys compare even if they have no order, as with None.
  std::ranges::stable_sort(items, [&](const Value& a, const Value& b) {
    const Value first = Value::list({key_of(a)});
    const Value second = Value::list({key_of(b)});
    return is_true(is_reversed) ? is_less(second, first) : is_less(first, second);
  });
  return Value::list(items);
}

Value sort_items(const Value& self, const Arguments& arguments) {
  const auto [is_reversed, is_case_sensitive, path] = arguments.bind("reverse", "case_sensitive", "attribute");
  if (path.is(Type::String) && path.string().find(',') != std::string::npos) fail("hexcast sorts by one attribute");
  return sorted_by(items_of(self), key_function(path, is_case_sensitive), is_reversed);
}

Value sort_dict(const Value& self, const Arguments& arguments) {
  const auto [is_case_sensitive, by, is_reversed] = arguments.bind("case_sensitive", "by", "reverse");
  return sorted_by(pairs_of(self), key_function(are_equal(by, "value") ? 1 : 0, is_case_sensitive), is_reversed);
}

Value unique_items(const Value& self, const Arguments& arguments) {
  const auto [is_case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const auto key_of = key_function(path, is_case_sensitive);
  Values keys;
  Values kept;
  for (const Value& item : items_of(self)) {
    const Value key = key_of(item);
    if (std::ranges::any_of(keys, [&](const Value& seen) { return are_equal(seen, key); })) continue;
    keys.push_back(key);
    kept.push_back(item);
  }
  return Value::list(kept, Type::Generator);
}

Filter extreme(bool is_largest) {
  return [=](const Value& self, const Arguments& arguments) {
    const auto [is_case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
    return look_up(sorted_by(items_of(self), key_function(path, is_case_sensitive), is_largest), 0);
  };
}

Value sum_items(const Value& self, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  Value total = start.or_else(0);
  for (const Value& item : items_of(self)) total = apply_operator("+", total, attribute_of(item, path));
  return total;
}

Value join_items(const Value& self, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind("d", "attribute");
  Values texts;
  for (const Value& item : items_of(self)) texts.emplace_back(text_of(attribute_of(item, path)));
  return on_text(separator, "join", {Value::list(texts)});
}

Value batch_items(const Value& self, const Arguments& arguments) {
  const auto [size, filler] = arguments.bind("linecount", "fill_with");
  if (size.integer() < 1) fail("needs a positive size");
  const Values items = items_of(self);
  Values batches;
  for (int64_t first = 0; first < std::ssize(items); first += size.integer()) {
    Values batch(items.begin() + first, items.begin() + first + std::min(size.integer(), std::ssize(items) - first));
    if (filler.is_given()) {
      count_items(size.integer());
      batch.resize(size.integer(), filler);
    }
    batches.push_back(Value::list(batch));
  }
  return Value::list(batches, Type::Generator);
}

/// Removes and returns the first positional argument. The result is undefined if none is left.
Value take_first(Arguments& arguments) {
  if (arguments.positional.empty()) return {};
  Value first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return first;
}

/// In `map` and the selection filters, Jinja treats None as an empty list.
Values items_or_none(const Value& self) { return is_true(self) ? items_of(self) : Values(); }

Value map_items(const Value& self, Arguments arguments) {
  const Level level;
  const Value filter = take_first(arguments);
  Values mapped;
  for (const Value& item : items_or_none(self)) {
    if (filter.is_defined()) {
      mapped.push_back(apply_filter(item, filter.string(), arguments));
      continue;
    }
    const auto [path, fallback] = arguments.bind("attribute", "default");
    const Value found = attribute_of(item, path);
    mapped.push_back(!found.is_defined() && fallback.is_given() ? fallback : found);
  }
  return Value::list(mapped, Type::Generator);
}

/// select, reject, selectattr and rejectattr.
Filter selection(bool keeps_matches, bool has_attribute) {
  return [=](const Value& self, Arguments arguments) {
    const Value path = has_attribute ? take_first(arguments) : Value();
    const Value test = take_first(arguments);
    Values kept;
    for (const Value& item : items_or_none(self)) {
      const Value tested = attribute_of(item, path);
      if ((test.is_defined() ? passes_test(tested, test.string(), arguments) : is_true(tested)) == keeps_matches)
        kept.push_back(item);
    }
    return Value::list(kept, Type::Generator);
  };
}

Value with_default(const Value& self, const Arguments& arguments) {
  const auto [fallback, replaces_false] = arguments.bind("default_value", "boolean");
  if (self.is_defined() && (is_true(self) || !is_true(replaces_false))) return self;
  return arguments.positional.empty() && !fallback.is_defined() ? "" : fallback;
}

Filter string_method(const char* name) {
  return
      [=](const Value& self, const Arguments& arguments) { return call_string_method(text_of(self), name, arguments); };
}

Value replace_text(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  return on_text(self, "replace", {text_of(old), text_of(replacement), count});
}

Value center_text(const Value& self, const Arguments& arguments) {
  return on_text(self, "center", {arguments.bind("width")[0].or_else(80)});
}

Value format_text(const Value& self, const Arguments& arguments) {
  return format_with_percent(
      text_of(self), arguments.named.empty() ? Value::tuple(arguments.positional) : Value::dict(arguments.named));
}

/// Wraps a function as a filter that takes no arguments.
Filter plain(Value (*function)(const Value& self)) {
  return [=](const Value& self, const Arguments& arguments) {
    arguments.bind_all({});
    return function(self);
  };
}

Value count_words(const Value& self) {
  static const generate::Pattern kWord(R"([\p{L}\p{N}_]+)", false);
  return kWord.find_all(text_of(self)).size();
}

Value reverse_items(const Value& self) {
  if (self.is(Type::String)) return slice(self, nullptr, nullptr, -1);
  const Values items = items_of(self);
  return Value::list({items.rbegin(), items.rend()}, self.is(Type::Generator) ? Type::List : Type::Generator);
}

const std::map<std::string, Filter> kFilters = {
    {"abs", plain([](const Value& self) { return self.real() < 0 ? apply_operator("-", 0, self) : self; })},
    {"batch", batch_items},
    {"capitalize", string_method("capitalize")},
    {"center", center_text},
    {"count", plain([](const Value& self) { return Value(length_of(self)); })},
    {"d", with_default},
    {"default", with_default},
    {"dictsort", sort_dict},
    {"first", plain([](const Value& self) { return look_up(Value::list(items_of(self)), 0); })},
    {"float", to_float},
    {"format", format_text},
    {"indent", indent_lines},
    {"int", to_int},
    {"items", plain([](const Value& self) {
       return Value::list(self.is_defined() ? pairs_of(self) : Values(), Type::Generator);
     })},
    {"join", join_items},
    {"last", plain([](const Value& self) { return look_up(Value::list(items_of(self)), -1); })},
    {"length", plain([](const Value& self) { return Value(length_of(self)); })},
    {"list", plain([](const Value& self) { return Value::list(items_of(self)); })},
    {"lower", string_method("lower")},
    {"map", map_items},
    {"max", extreme(true)},
    {"min", extreme(false)},
    {"reject", selection(false, false)},
    {"rejectattr", selection(false, true)},
    {"replace", replace_text},
    {"reverse", plain(reverse_items)},
    {"round", rounded},
    {"safe", plain([](const Value& self) { return Value(text_of(self)); })},
    {"select", selection(true, false)},
    {"selectattr", selection(true, true)},
    {"sort", sort_items},
    {"string", plain([](const Value& self) { return Value(text_of(self)); })},
    {"sum", sum_items},
    {"title", title_words},
    {"tojson", to_json},
    {"trim", string_method("strip")},
    {"truncate", truncate_text},
    {"unique", unique_items},
    {"upper", string_method("upper")},
    {"wordcount", plain(count_words)},
};

}  // namespace

Value apply_filter(const Value& self, const std::string& name, const Arguments& arguments) {
  const auto filter = kFilters.find(name);
  if (filter == kFilters.end()) fail("hexcast lacks the filter {}", name);
  return with_context("the filter " + name, [&] { return filter->second(self, arguments); });
}

}  // namespace hexcast::jinja
