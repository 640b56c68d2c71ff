#include "hexcast/generate/tokenizer/letter_case.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {
namespace {

char32_t mapped_by(utf8proc_int32_t (*mapping)(utf8proc_int32_t), char32_t character) {
  return mapping(static_cast<utf8proc_int32_t>(character));
}

std::u32string folded(char32_t character) {
  std::array<utf8proc_int32_t, 8> parts = {};
  const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character), parts.data(),
                                                         parts.size(), UTF8PROC_CASEFOLD, nullptr);
  return {parts.begin(), parts.begin() + std::clamp<utf8proc_ssize_t>(count, 0, parts.size())};
}

bool is_cased(char32_t character) { return case_of(character).has_value(); }

bool ends_a_word(std::u32string_view text, size_t position) {
  // Accents, apostrophes and the like do not end a word.
  const auto counts = [](char32_t each) {
    return !is_in_category(each, {"Mn", "Me", "Cf", "Lm", "Sk"}) &&
           std::u32string_view(U"'.:·‘’").find(each) == std::u32string_view::npos;
  };
  const std::u32string_view before = text.substr(0, position);
  const auto previous = std::find_if(before.rbegin(), before.rend(), counts);
  const auto* next = std::find_if(text.begin() + position + 1, text.end(), counts);
  return previous != before.rend() && is_cased(*previous) && (next == text.end() || !is_cased(*next));
}

}  // namespace

std::optional<Case> case_of(char32_t character) {
  if (is_in_category(character, {"Lt"})) return Case::Title;
  if (is_in_category(character, {"Lu"}) || mapped_by(utf8proc_tolower, character) != character) return Case::Upper;
  if (is_in_category(character, {"Ll"}) || mapped_by(utf8proc_toupper, character) != character) return Case::Lower;
  return character == U'ª' || character == U'º' ? std::optional(Case::Lower) : std::nullopt;
}

std::u32string in_case(std::u32string_view text, size_t position, Case wanted) {
  const char32_t character = text[position];
  if (wanted == Case::Lower) {
    if (character == U'İ') return folded(character);
    if (character == U'Σ' && ends_a_word(text, position)) return U"ς";
    return {mapped_by(utf8proc_tolower, character)};
  }
  std::u32string letters = folded(character);
  if (wanted == Case::Folded) return letters;
  // A character stands for several capitals if it folds to several letters. utf8proc knows only single ones.
  const char32_t single = mapped_by(wanted == Case::Upper ? utf8proc_toupper : utf8proc_totitle, character);
  const bool is_title_already = wanted == Case::Title && case_of(single) == Case::Title;
  if (letters.size() == 1 || case_of(character) == Case::Upper || is_title_already) return {single};
  for (char32_t& letter : letters) {
    const bool had_case = is_cased(letter);
    letter = mapped_by(utf8proc_toupper, letter);
    if (wanted == Case::Title && had_case) break;
  }
  // In title case, a Greek iota subscript stays below its letter.
  if (wanted == Case::Title && letters.back() == U'ι') letters.back() = U'\u0345';
  return letters;
}

}  // namespace hexcast::generate
