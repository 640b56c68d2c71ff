// Prints values exactly as Python does.

#include <algorithm>
#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

std::string float_text(double number) {
  const std::string text = format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string quoted_for_python(const std::string& text) {
  const char quote = text.find('\'') != std::string::npos && text.find('"') == std::string::npos ? '"' : '\'';
  std::string result(1, quote);
  for (const char32_t each : generate::code_points_of(text)) {
    const uint32_t number = each;
    if (const size_t index = std::u32string_view(U"\n\r\t\\").find(each); index != std::string::npos) {
      result += {'\\', "nrt\\"[index]};
    } else if (each == static_cast<char32_t>(quote)) {
      result += {'\\', quote};
    } else if (each == ' ' || !generate::is_in_category(each, {"C", "Z"})) {
      result += generate::utf8_of(each);
    } else if (number > 0xFFFF) {
      result += format("\\U{:08x}", number);
    } else {
      result += number > 0xFF ? format("\\u{:04x}", number) : format("\\x{:02x}", number);
    }
  }
  return result + quote;
}

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments) {
    const auto [ascii, indent, separators, sorts] = arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
    is_ascii_ = is_true(ascii);
    sorts_keys_ = is_true(sorts);
    indent_ = indent.is_integral() ? apply_operator("*", " ", indent) : indent;
    comma_ = indent.is_given() ? "," : ", ";
    if (!separators.is_given()) return;
    comma_ = look_up(separators, 0).string();
    colon_ = look_up(separators, 1).string();
  }

  std::string write(const Value& value, int level) const {
    count_items(1);
    if (value.is(Type::None)) return "null";
    if (value.is(Type::Bool)) return is_true(value) ? "true" : "false";
    if (value.is_number()) return repr_of(value);
    if (value.is(Type::String)) return quoted(value.string());
    const bool is_dict = value.is(Type::Dict);
    if (!is_dict && !value.is_sequence()) fail("cannot write {} as JSON", value.type_name());

    Values items = is_dict ? pairs_of(value) : value.items();
    if (is_dict && sorts_keys_) std::ranges::stable_sort(items, is_less);
    std::string text;
    for (const Value& item : items) {
      text += (text.empty() ? "" : comma_) + line_break(level + 1);
      text += is_dict ? entry(item.items()[0], item.items()[1], level + 1) : write(item, level + 1);
      count_bytes(comma_.size() + colon_.size());
    }
    if (!items.empty()) text += line_break(level);
    return is_dict ? "{" + text + "}" : "[" + text + "]";
  }

 private:
  std::string entry(const Value& key, const Value& value, int level) const {
    return quoted(key.is(Type::String) ? key.string() : write(key, level)) + colon_ + write(value, level);
  }

  std::string line_break(int level) const {
    return indent_.is_given() ? "\n" + apply_operator("*", indent_, level).string() : "";
  }

  std::string quoted(const std::string& text) const {
    std::string result = "\"";
    for (const char32_t each : generate::code_points_of(text)) {
      const uint32_t number = each;
      if (const size_t index = std::u32string_view(U"\n\r\t\b\f\\\"").find(each); index != std::string::npos) {
        result += {'\\', "nrtbf\\\""[index]};
      } else if (number >= ' ' && (number < 0x7F || !is_ascii_)) {
        result += generate::utf8_of(each);
      } else if (number > 0xFFFF) {
        result += format("\\u{:04x}\\u{:04x}", 0xD800 + ((number - 0x10000) >> 10), 0xDC00 + (number & 0x3FF));
      } else {
        result += format("\\u{:04x}", number);
      }
    }
    return result + '"';
  }

  bool is_ascii_ = false;
  bool sorts_keys_ = false;
  Value indent_;
  std::string comma_;
  std::string colon_ = ": ";
};

/// Formats a value. Supports the part of Python's format specification that fmt reads in the same way.
std::string formatted(const Value& value, const std::string& specification) {
  if (specification.empty()) return text_of(value);
  static const generate::Pattern kForString(R"(^([ -z]?[<^>])?([1-9]\d{0,2})?(\.\d{1,3})?s?\z)", false);
  static const generate::Pattern kForInt(R"(^([ -z][<^>](?!\+?0)|[<^>](?!\+?0))?\+?0?([1-9]\d{0,2})?[dxXob]?\z)",
                                         false);
  static const generate::Pattern kForFloat(R"(^([ -z]?[<^>](?!\+?0))?\+?0?([1-9]\d{0,2})?(\.\d{1,2})?[efg]\z)", false);
  const auto fits = [&](const generate::Pattern& pattern) { return !pattern.find_all(specification).empty(); };
  const std::string field = "{:" + specification + "}";
  count_items(specification.size());
  if (value.is_integral() && fits(kForInt)) {
    const int64_t number = value.integer();
    return hexcast::vformat(field, fmt::make_format_args(number));
  }
  if (value.is_number() && fits(kForFloat)) {
    const double number = value.real();
    return hexcast::vformat(field, fmt::make_format_args(number));
  }
  if (!value.is(Type::String) || !fits(kForString))
    fail("hexcast lacks the format {} for {}", specification, value.type_name());
  // fmt measures a string by its width on a terminal, so a stand-in with one byte for each character is padded.
  const std::u32string characters = generate::code_points_of(value.string());
  const std::string stand_in(characters.size(), '~');
  std::u32string padded = generate::code_points_of(hexcast::vformat(field, fmt::make_format_args(stand_in)));
  auto next = characters.begin();
  for (char32_t& each : padded) each = each == '~' ? *next++ : each;
  return generate::utf8_of(padded);
}

/// One conversion of the % operator, such as "-5" and 's'.
std::string converted(const Value& value, std::string flags, char type) {
  const bool is_text = type == 's' || type == 'r';
  const bool is_left = flags.starts_with('-');
  if (is_left) flags[0] = '<';
  if (is_text) return formatted(type == 's' ? text_of(value) : repr_of(value), is_left ? flags : ">" + flags);
  if (type == 'd' || type == 'i') return formatted(apply_filter(value.real(), "int", {}), flags + 'd');
  return formatted(value, flags + type);
}

}  // namespace

std::string text_of(const Value& value) {
  if (value.is(Type::String)) return value.string();
  return value.is_defined() ? repr_of(value) : "";
}

std::string repr_of(const Value& value) {
  count_items(1);
  if (!value.is_given()) return value.is_defined() ? "None" : "Undefined";
  if (value.is(Type::Bool)) return is_true(value) ? "True" : "False";
  if (value.is(Type::Int)) return std::to_string(value.integer());
  if (value.is(Type::Float)) return float_text(value.real());
  if (value.is(Type::String)) return quoted_for_python(value.string());
  if (!value.is_sequence() && !value.is(Type::Dict)) fail("cannot print {}", value.type_name());
  std::vector<std::string> parts;
  for (size_t i = 0; i < value.items().size(); ++i)
    parts.push_back((value.is(Type::Dict) ? repr_of(value.keys()[i]) + ": " : "") + repr_of(value.items()[i]));
  const std::string inside = join(parts, ", ");
  if (value.is(Type::Tuple)) return "(" + inside + (parts.size() == 1 ? ",)" : ")");
  return value.is(Type::Dict) ? "{" + inside + "}" : "[" + inside + "]";
}

std::string to_json(const Value& value, const Arguments& arguments) { return JsonWriter(arguments).write(value, 0); }

std::string format_with_percent(const std::string& pattern, const Value& values) {
  static const generate::Pattern kConversion(R"(%(\([^)]*\))?[-+#0-9. ]*[^-+#0-9. ]?)", false);
  const Values list = values.is(Type::Tuple) ? values.items() : Values{values};
  size_t used = 0;
  std::string result;
  const char* done = pattern.data();
  for (const std::string_view field : kConversion.find_all(pattern)) {
    result.append(done, field.begin());
    done = field.end();
    if (field == "%%") {
      result += '%';
      continue;
    }
    const bool is_named = field.starts_with("%(") && field.size() > 2;
    const size_t flags = is_named ? field.find(')') + 1 : 1;
    const Value* value = used < list.size() ? &list[used] : nullptr;
    if (is_named) value = values.find(std::string(field.substr(2, flags - 3)));
    if (value == nullptr || flags == field.size()) fail("the format {} has no value", field);
    used += is_named ? 0 : 1;
    result += converted(*value, std::string(field.substr(flags, field.size() - flags - 1)), field.back());
  }
  if (used < list.size() && !values.is(Type::Dict)) fail("a format has more values than fields");
  return result.append(done, pattern.data() + pattern.size());
}

std::string format_with_braces(const std::string& pattern, const Arguments& arguments) {
  static const generate::Pattern kField(R"(\{\{|\}\}|\{[^{}]*\}|[{}])", false);
  const Value positional = Value::list(arguments.positional);
  const Value named = Value::dict(arguments.named);
  int64_t used = 0;
  std::string result;
  const char* done = pattern.data();
  for (const std::string_view field : kField.find_all(pattern)) {
    result.append(done, field.begin());
    done = field.end();
    if (field.size() == 1) fail("has a single {}", field);
    if (field == "{{" || field == "}}") {
      result += field[0];
      continue;
    }
    const std::string inside(field.substr(1, field.size() - 2));
    const size_t colon = std::min(inside.find(':'), inside.size());
    const bool is_quoted = inside.substr(0, colon).ends_with("!r");
    const std::string name = inside.substr(0, colon - (is_quoted ? 2 : 0));
    const Value index = name.empty() ? used++ : apply_filter(name, "int", {{nullptr}});
    const Value value = index.is_given() ? look_up(positional, index) : look_up(named, name);
    if (!value.is_defined()) fail("has no value for {}", field);
    result += formatted(is_quoted ? repr_of(value) : value, inside.substr(std::min(colon + 1, inside.size())));
  }
  return result.append(done, pattern.data() + pattern.size());
}

}  // namespace hexcast::jinja
