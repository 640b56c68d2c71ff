#include <array>
#include <cctype>
#include <ctime>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/jinja/values.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

Value stripped(const Value& text, const Value& characters, bool left, bool right) {
  if (characters.is_null()) {
    const std::string_view whole = text.get_ref<const std::string&>();
    const std::string_view rest = left ? generate::strip_left(whole) : whole;
    return right ? generate::strip_right(rest) : rest;
  }
  const std::vector<Value> unwanted = items_of(characters);
  const std::vector<Value> items = items_of(text);
  int64_t begin = 0;
  int64_t end = std::ssize(items);
  while (left && begin < end && std::ranges::count(unwanted, items[begin]) > 0) ++begin;
  while (right && begin < end && std::ranges::count(unwanted, items[end - 1]) > 0) --end;
  return slice(text, begin, end, nullptr);
}

Value split_text(const std::string& text, const std::string& separator, int64_t most) {
  if (separator.empty()) fail("split has an empty separator");
  Value parts = Value::array();
  size_t start = 0;
  for (size_t at = text.find(separator); at != std::string::npos && most-- != 0; at = text.find(separator, start)) {
    parts.push_back(text.substr(start, at - start));
    start = at + separator.size();
  }
  parts.push_back(text.substr(start));
  return parts;
}

Value with_case(std::string text, const std::string& name) {
  for (char& each : text) {
    const auto byte = static_cast<unsigned char>(each);
    const bool is_upper = name == "upper" || (name == "capitalize" && &each == text.data());
    each = static_cast<char>(is_upper ? std::toupper(byte) : std::tolower(byte));
  }
  return text;
}

Value call_on_text(const std::string& text, const std::string& name, const Arguments& arguments) {
  const Value first = arguments.get(0, "");
  if (name.ends_with("strip")) return stripped(text, first, name != "rstrip", name != "lstrip");
  if (name == "split") return split_text(text, first, arguments.get(1, "maxsplit", -1));
  if (name == "upper" || name == "lower" || name == "capitalize") return with_case(text, name);
  if (name == "replace")
    return apply_filter(split_text(text, first, arguments.get(2, "count", -1)), "join", {{arguments.get(1, "")}});
  if (name != "startswith" && name != "endswith") fail("hexcast lacks the method or filter {}", name);
  return std::ranges::any_of(first.is_array() ? first : Value::array({first}), [&](const Value& each) {
    return name == "startswith" ? text.starts_with(text_of(each)) : text.ends_with(text_of(each));
  });
}

/// Python puts a space after each comma and colon.
std::string to_json(const Value& value) {
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& [key, item] : value.items())
    parts.push_back((value.is_object() ? Value(key).dump() + ": " : "") + to_json(item));
  return value.is_object() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

/// select, reject, selectattr and rejectattr.
Value selected(const Value& self, const std::string& name, std::vector<Value> words) {
  const auto take_word = [&] {
    const Value word = words.empty() ? Value() : words.front();
    if (!words.empty()) words.erase(words.begin());
    return word;
  };
  const Value key = name.ends_with("attr") ? take_word() : Value();
  const Value test = take_word();
  Value kept = Value::array();
  for (const Value& item : items_of(self)) {
    const Value tested = key.is_null() ? item : look_up(item, key);
    if ((test.is_null() ? is_true(tested) : passes_test(tested, test, {words})) == name.starts_with("select"))
      kept.push_back(item);
  }
  return kept;
}

}  // namespace

Value call_function(const std::string& name, const Arguments& arguments) {
  const Value first = arguments.get(0, "");
  if (name == "namespace" || name == "dict") return arguments.named;
  if (name == "raise_exception") fail("{}", text_of(first));
  if (name == "strftime_now") {
    const std::time_t now = std::time(nullptr);
    std::tm local = {};
    std::array<char, 256> text = {};
    std::strftime(text.data(), text.size(), text_of(first).c_str(), localtime_r(&now, &local));
    return text.data();
  }
  if (name != "range") fail("hexcast lacks the function {}", name);
  constexpr size_t kLongest = 100'000;
  const bool has_start = arguments.positional.size() > 1;
  const int64_t end = arguments.get(has_start ? 1 : 0, "");
  const int64_t step = arguments.get(2, "", 1);
  Value numbers = Value::array();
  for (int64_t i = has_start ? first.get<int64_t>() : 0; step > 0 ? i < end : i > end; i += step) {
    numbers.push_back(i);
    if (numbers.size() > kLongest) fail("a range is too long");
  }
  return numbers;
}

Value call_method(const Value& self, const std::string& name, const Arguments& arguments) {
  if (self.is_string()) return call_on_text(self, name, arguments);
  if (self.is_object() && name == "get") return self.value(text_of(arguments.get(0, "")), arguments.get(1, ""));
  if (!self.is_object() || (name != "items" && name != "keys" && name != "values"))
    fail("hexcast lacks the method {} of {}", name, self.type_name());
  Value list = Value::array();
  for (const auto& [key, item] : self.items())
    list.push_back(name == "items" ? Value::array({key, item}) : (name == "keys" ? Value(key) : item));
  return list;
}

Value apply_filter(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "length" || name == "count") return items_of(self).size();
  if (name == "string" || name == "safe") return text_of(self);
  if (name == "trim") return stripped(text_of(self), arguments.get(0, "chars"), true, true);
  if (name == "list") return items_of(self);
  if (name == "items") return call_method(self, name, arguments);
  if (name == "first" || name == "last") return look_up(items_of(self), name == "first" ? 0 : -1);
  if (name == "reverse") return slice(self, nullptr, nullptr, -1);
  if (name == "int" && self.is_number()) return Value(std::trunc(self.get<double>())).get<int64_t>();
  if (name.starts_with("select") || name.starts_with("reject")) return selected(self, name, arguments.positional);
  if (name == "default" || name == "d") {
    const bool is_missing = self.is_discarded() || (is_true(arguments.get(1, "boolean")) && !is_true(self));
    return is_missing ? arguments.get(0, "default_value", "") : self;
  }
  if (name == "tojson") {
    const Value indent = arguments.named.value("indent", Value());
    constexpr int kWidestIndent = 100;
    if (indent > kWidestIndent) fail("tojson's indent is too wide");
    return indent.is_null() ? to_json(self) : self.dump(indent);
  }
  if (name == "join") {
    std::vector<std::string> texts;
    const std::string separator = text_of(arguments.get(0, "d", ""));
    for (const Value& item : items_of(self)) texts.push_back(text_of(item));
    count_bytes(texts.size() * separator.size());
    return join(texts, separator);
  }
  if (name == "map") {
    Value mapped = Value::array();
    for (const Value& item : items_of(self)) {
      const Value key = arguments.named.value("attribute", Value());
      mapped.push_back(key.is_null() ? apply_filter(item, arguments.get(0, ""), {}) : look_up(item, key));
    }
    return mapped;
  }
  return call_on_text(text_of(self), name, arguments);
}

bool passes_test(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "defined" || name == "undefined") return self.is_discarded() == (name == "undefined");
  if (name == "none") return self.is_null();
  if (name == "string") return self.is_string();
  if (name == "mapping") return self.is_object();
  if (name == "iterable" || name == "sequence") return self.is_structured() || self.is_string() || self.is_discarded();
  if (name == "number") return self.is_number() || self.is_boolean();
  if (name == "integer") return self.is_number_integer();
  if (name == "boolean") return self.is_boolean();
  if (name == "true" || name == "false") return self.is_boolean() && self == (name == "true");
  if (name == "odd" || name == "even") return (self.get<int64_t>() % 2 == 0) == (name == "even");
  if (name == "equalto" || name == "eq" || name == "==") return self == arguments.get(0, "");
  if (name == "ne" || name == "!=") return self != arguments.get(0, "");
  if (name == "in") return apply_operator(name, self, arguments.get(0, ""));
  fail("hexcast lacks the test {}", name);
}

}  // namespace hexcast::jinja
