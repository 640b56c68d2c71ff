// The methods of Python's str. They count in code points.

#include <algorithm>
#include <functional>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/letter_case.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

using generate::Case;
using generate::code_points_of;
using generate::utf8_of;
using Characters = std::u32string;

Characters characters_of(const Value& value) { return code_points_of(value.string()); }

Value list_of_strings(const std::vector<Characters>& parts, Type type = Type::List) {
  Values strings;
  for (const Characters& part : parts) strings.emplace_back(utf8_of(part));
  return Value::list(strings, type);
}

Value strip_ends(std::u32string_view text, const std::string& name, const Value& given) {
  const Characters unwanted = characters_of(given.or_else(""));
  const auto is_unwanted = [&](char32_t each) {
    return given.is_given() ? unwanted.find(each) != Characters::npos : is_python_space(each);
  };
  while (name != "rstrip" && !text.empty() && is_unwanted(text.front())) text.remove_prefix(1);
  while (name != "lstrip" && !text.empty() && is_unwanted(text.back())) text.remove_suffix(1);
  return utf8_of(text);
}

/// A negative `most` sets no limit on the cuts.
std::vector<Characters> split_at_spaces(const Characters& text, int64_t most) {
  std::vector<Characters> words;
  for (auto start = std::ranges::find_if_not(text, is_python_space); start != text.end();) {
    const auto end = std::ssize(words) == most ? text.end() : std::find_if(start, text.end(), is_python_space);
    words.emplace_back(start, end);
    start = std::find_if_not(end, text.end(), is_python_space);
  }
  return words;
}

std::vector<Characters> split_at_separator(const Characters& text, const Characters& separator, int64_t most) {
  if (separator.empty()) fail("has an empty separator");
  std::vector<Characters> parts;
  size_t start = 0;
  for (size_t at = text.find(separator); at != Characters::npos && std::ssize(parts) != most;
       at = text.find(separator, start)) {
    count_items(1);
    parts.push_back(text.substr(start, at - start));
    start = at + separator.size();
  }
  parts.push_back(text.substr(start));
  return parts;
}

std::vector<Characters> split_from(bool the_right, Characters text, const Value& given, int64_t most) {
  Characters separator = characters_of(given.or_else(""));
  if (the_right) {
    std::ranges::reverse(text);
    std::ranges::reverse(separator);
  }
  auto parts = given.is_given() ? split_at_separator(text, separator, most) : split_at_spaces(text, most);
  if (the_right) {
    std::ranges::reverse(parts);
    for (Characters& part : parts) std::ranges::reverse(part);
  }
  return parts;
}

Value partition_at(const Characters& text, const Value& separator, bool from_the_right) {
  const std::vector<Characters> parts = split_from(from_the_right, text, separator.string(), 1);
  if (parts.size() == 2) return list_of_strings({parts[0], characters_of(separator), parts[1]}, Type::Tuple);
  return list_of_strings({from_the_right ? U"" : text, U"", from_the_right ? text : U""}, Type::Tuple);
}

Value split_lines(const Characters& text, bool keeps_ends) {
  std::vector<Characters> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029", start), text.size());
    const size_t next = end + (text.compare(end, 2, U"\r\n") == 0 ? 2 : 1);
    lines.push_back(text.substr(start, (keeps_ends ? next : end) - start));
    start = next;
  }
  return list_of_strings(lines);
}

Value join_with(const std::string& separator, const Values& items) {
  count_bytes(separator.size(), items.size());
  std::vector<std::string> texts;
  for (const Value& item : items) texts.push_back(item.string());
  return join(texts, separator);
}

Value replace_parts(const Characters& text, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  const int64_t most = count.or_else(-1).integer();
  if (!old.string().empty())
    return join_with(replacement.string(), list_of_strings(split_from(false, text, old, most)).items());
  // An empty string is found before each character, and at the end.
  std::string result;
  for (int64_t i = 0; i <= std::ssize(text); ++i) {
    if (most < 0 || i < most) result += replacement.string();
    result += utf8_of(text.substr(i, 1));
  }
  return result;
}

/// The methods that take a part, a start and an end.
Value search_for(const Characters& whole, const std::string& name, const Arguments& arguments) {
  const auto [wanted, start, end] = arguments.bind("sub", "start", "end");
  const Value all = utf8_of(whole);
  const Characters text = characters_of(slice(all, start.or_else(0), end.or_else(nullptr), nullptr));
  if (name == "startswith" || name == "endswith") {
    return std::ranges::any_of(wanted.is(Type::Tuple) ? wanted.items() : Values{wanted}, [&](const Value& each) {
      return name == "startswith" ? text.starts_with(characters_of(each)) : text.ends_with(characters_of(each));
    });
  }
  const Characters part = characters_of(wanted);
  if (name == "count") return part.empty() ? text.size() + 1 : split_at_separator(text, part, -1).size() - 1;
  const size_t at = name.starts_with('r') ? text.rfind(part) : text.find(part);
  if (at != Characters::npos) return at + characters_of(slice(all, 0, start.or_else(0), nullptr)).size();
  if (name.ends_with("index")) fail("{} is not in the string", repr_of(wanted));
  return -1;
}

Value pad_to_width(Characters text, const std::string& name, const Arguments& arguments) {
  const auto [width, given_filler] = arguments.bind("width", "fillchar");
  const Characters filler = characters_of(given_filler.or_else(name == "zfill" ? "0" : " "));
  if (filler.size() != 1) fail("needs one character to fill with");
  const int64_t missing = std::max(width.integer(), std::ssize(text)) - std::ssize(text);
  count_bytes(sizeof(char32_t), missing);
  int64_t before = name == "ljust" ? 0 : missing;
  // Python puts a leftover padding character on the left only if the width is odd too.
  if (name == "center") before = missing / 2 + (missing & width.integer() & 1);
  const bool has_sign = name == "zfill" && (text.starts_with('-') || text.starts_with('+'));
  return utf8_of(text.insert(has_sign ? 1 : 0, before, filler[0]).append(missing - before, filler[0]));
}

/// `case_at` chooses the case for each position.
Value with_cases(const Characters& text, const std::function<Case(size_t)>& case_at) {
  Characters result;
  for (size_t i = 0; i < text.size(); ++i) result += generate::in_case(text, i, case_at(i));
  return utf8_of(result);
}

/// The result is undefined if `name` is not a method that changes the case.
Value change_case(const Characters& text, const std::string& name) {
  if (name == "upper") return with_cases(text, [](size_t) { return Case::Upper; });
  if (name == "lower") return with_cases(text, [](size_t) { return Case::Lower; });
  if (name == "casefold") return with_cases(text, [](size_t) { return Case::Folded; });
  if (name == "capitalize") return with_cases(text, [](size_t i) { return i == 0 ? Case::Title : Case::Lower; });
  if (name != "title") return {};
  return with_cases(text,
                    [&](size_t i) { return i > 0 && generate::case_of(text[i - 1]) ? Case::Lower : Case::Title; });
}

bool has_property(const Characters& text, const std::string& name) {
  const auto all = [&](const auto& holds) { return !text.empty() && std::ranges::all_of(text, holds); };
  const auto all_in = [&](std::initializer_list<std::string_view> categories) {
    return all([&](char32_t each) { return generate::is_in_category(each, categories); });
  };
  if (name == "isspace") return all(is_python_space);
  if (name == "isascii") return text.empty() || all([](char32_t each) { return each < 0x80; });
  if (name == "isalpha") return all_in({"L"});
  if (name == "isalnum") return all_in({"L", "N"});
  if (name == "isdecimal") return all_in({"Nd"});
  if (name == "isdigit") return all(generate::is_digit_sign);
  if (name != "islower" && name != "isupper") fail("hexcast does not support this string method");
  const Case wanted = name == "islower" ? Case::Lower : Case::Upper;
  return std::ranges::any_of(text, [](char32_t each) { return generate::case_of(each).has_value(); }) &&
         all([&](char32_t each) { return generate::case_of(each).value_or(wanted) == wanted; });
}

}  // namespace

bool is_python_space(char32_t character) {
  return generate::is_white_space(character) || (character >= 0x1C && character <= 0x1F);
}

Value call_string_method(const std::string& text, const std::string& name, const Arguments& arguments) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (name == "format") return format_with_braces(text, arguments);
  if (name == "join") return join_with(text, items_of(arguments.bind("iterable")[0]));
  if (name == "removeprefix" || name == "removesuffix") {
    const std::string part = arguments.bind("part")[0].string();
    if (name == "removeprefix") return text.starts_with(part) ? text.substr(part.size()) : text;
    return text.ends_with(part) ? text.substr(0, text.size() - part.size()) : text;
  }
  const Characters characters = code_points_of(text);
  if (is_one_of({"strip", "lstrip", "rstrip"})) return strip_ends(characters, name, arguments.bind("chars")[0]);
  if (is_one_of({"split", "rsplit"})) {
    const auto [separator, most] = arguments.bind("sep", "maxsplit");
    return list_of_strings(split_from(name == "rsplit", characters, separator, most.or_else(-1).integer()));
  }
  if (is_one_of({"partition", "rpartition"}))
    return partition_at(characters, arguments.bind("sep")[0], name == "rpartition");
  if (name == "splitlines") return split_lines(characters, is_true(arguments.bind("keepends")[0]));
  if (name == "replace") return replace_parts(characters, arguments);
  if (is_one_of({"startswith", "endswith", "count", "find", "rfind", "index", "rindex"}))
    return search_for(characters, name, arguments);
  if (is_one_of({"center", "ljust", "rjust", "zfill"})) return pad_to_width(characters, name, arguments);
  if (Value changed = change_case(characters, name); changed.is_defined()) return changed;
  return has_property(characters, name);
}

}  // namespace hexcast::jinja
