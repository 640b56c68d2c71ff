#include "hexcast/generate/tokenizer/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

bool starts_with_space(std::string_view text) {
  utf8proc_int32_t point = 0;
  return utf8proc_iterate(bytes_of(text), std::ssize(text), &point) > 0 && is_white_space(point);
}

bool may_still_become_whole(std::string_view text) {
  for (std::string longer(text); longer.size() < 4;) {
    // Some lead bytes allow only low second bytes, and some only high ones.
    if (character_length(longer + "\x80\x80\x80") > 0 || character_length(longer + "\xBF\x80\x80") > 0) return true;
    longer += '\x80';
  }
  return false;
}

}  // namespace

size_t character_length(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  return std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes_of(text), std::ssize(text), &code_point), 0);
}

bool is_utf8(std::string_view text) {
  while (character_length(text) > 0) text.remove_prefix(character_length(text));
  return text.empty();
}

std::string_view strip_left(std::string_view text) {
  while (starts_with_space(text)) text.remove_prefix(character_length(text));
  return text;
}

std::string_view strip_right(std::string_view text) {
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const bool is_space = starts_with_space(text.substr(at));
    at += std::max<size_t>(character_length(text.substr(at)), 1);
    if (!is_space) end = at;
  }
  return text.substr(0, end);
}

std::string utf8_of(char32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes = {};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(code_point), bytes.data())};
}

std::string utf8_of(std::u32string_view code_points) {
  std::string text;
  for (const char32_t each : code_points) text += utf8_of(each);
  return text;
}

std::u32string code_points_of(std::string_view text) {
  std::u32string code_points;
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code_point);
    if (length <= 0) fail("the text is not UTF-8");
    code_points += static_cast<char32_t>(code_point);
    text.remove_prefix(length);
  }
  return code_points;
}

std::vector<size_t> character_borders(std::string_view text) {
  std::vector<size_t> borders = {0};
  for (const char32_t each : code_points_of(text)) borders.push_back(borders.back() + utf8_of(each).size());
  return borders;
}

std::vector<std::string_view> graphemes_of(std::string_view text) {
  const std::u32string characters = code_points_of(text);
  const std::vector<size_t> borders = character_borders(text);
  std::vector<std::string_view> graphemes;
  utf8proc_int32_t state = 0;
  size_t start = 0;
  for (size_t end = 1; end <= characters.size(); ++end) {
    if (end < characters.size() && !utf8proc_grapheme_break_stateful(characters[end - 1], characters[end], &state))
      continue;
    graphemes.push_back(text.substr(start, borders[end] - start));
    start = borders[end];
  }
  return graphemes;
}

bool is_in_category(char32_t character, std::initializer_list<std::string_view> categories) {
  const std::string_view own = utf8proc_category_string(static_cast<utf8proc_int32_t>(character));
  return std::ranges::any_of(categories, [&](std::string_view each) { return own.starts_with(each); });
}

bool is_white_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || character == 0x85 || is_in_category(character, {"Z"});
}

bool is_digit_sign(char32_t character) {
  if (!is_in_category(character, {"No"})) return is_in_category(character, {"Nd"});
  const std::string plain = normalize(utf8_of(character), "NFKC");
  return plain.size() == 1 && plain[0] >= '0' && plain[0] <= '9';
}

std::string normalize(const std::string& text, std::string_view form) {
  int options = UTF8PROC_STABLE | (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
  if (form.starts_with("NFK")) options |= UTF8PROC_COMPAT;
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(bytes_of(text), std::ssize(text), &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail("cannot normalize the text: {}", utf8proc_errmsg(size));
  return {result, result + size};
}

void Utf8Stream::add(std::string_view bytes, std::string& text) {
  // At most one character is pending, which a string holds without an allocation.
  for (const char byte : bytes) {
    pending_ += byte;
    while (!pending_.empty()) {
      const size_t length = character_length(pending_);
      if (length == 0 && may_still_become_whole(pending_)) break;
      text += length > 0 ? std::string_view(pending_).substr(0, length) : kReplacement;
      pending_.erase(0, std::max<size_t>(length, 1));
    }
  }
}

std::string whole_characters(std::string_view bytes) {
  std::string text;
  Utf8Stream().add(bytes, text);
  return text;
}

std::string Utf8Stream::finish() { return std::exchange(pending_, "").empty() ? "" : std::string(kReplacement); }

Pattern::Pattern(const std::string& source, bool is_literal) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const uint32_t options = PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP);
  pcre2_code* code = pcre2_compile(bytes_of(source), source.size(), options, &error, &offset, nullptr);
  if (code == nullptr) fail("cannot read the pattern {} at byte {}", source, offset);
  code_ = {code, [](void* each) { pcre2_code_free(static_cast<pcre2_code*>(each)); }};
}

std::vector<std::string_view> Pattern::find_all(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> found;
  for (size_t start = 0; start < text.size(); start = ends[1]) {
    const int status = pcre2_match(static_cast<const pcre2_code*>(code_.get()), bytes_of(text), text.size(), start,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("the tokenizer's pattern fails on the text, with PCRE2's status {}", status);
    found.push_back(text.substr(ends[0], ends[1] - ends[0]));
  }
  return found;
}

}  // namespace hexcast::generate
