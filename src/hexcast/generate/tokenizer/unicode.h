#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hexcast::generate {

/// The length of the character that the text starts with; 0 unless that is whole and valid UTF-8.
size_t character_length(std::string_view text);
bool is_utf8(std::string_view text);
std::string utf8_of(char32_t code_point);
std::string utf8_of(std::u32string_view code_points);
/// Fails unless the text is UTF-8.
std::u32string code_points_of(std::string_view text);
/// Returns where each character starts, and then the text's size. Fails unless the text is UTF-8.
std::vector<size_t> character_borders(std::string_view text);
/// Cuts UTF-8 text into Unicode's extended grapheme clusters.
std::vector<std::string_view> graphemes_of(std::string_view text);
/// Each of `categories` is a Unicode general category, such as "Nd", or a first letter that stands for several.
bool is_in_category(char32_t character, std::initializer_list<std::string_view> categories);
bool is_white_space(char32_t character);
/// A decimal digit, or a form of one such as ² or ①.
bool is_digit_sign(char32_t character);
/// These two functions strip Unicode white space from one end.
std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);
/// `form` is NFC, NFD, NFKC or NFKD.
std::string normalize(const std::string& text, std::string_view form);

/// Returns the bytes' whole characters. Invalid bytes become U+FFFD.
std::string whole_characters(std::string_view bytes);

/// Turns bytes that arrive in pieces into whole characters. Invalid bytes become U+FFFD.
class Utf8Stream {
 public:
  /// Appends the characters that these bytes complete to `text`.
  void add(std::string_view bytes, std::string& text);
  std::string finish();

 private:
  std::string pending_;
};

/// A regular expression over valid UTF-8, with Unicode's classes.
class Pattern {
 public:
  Pattern(const std::string& source, bool is_literal);

  /// Returns the non-empty matches, as views into the text.
  std::vector<std::string_view> find_all(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace hexcast::generate
