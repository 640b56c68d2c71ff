#include "hexcast/generate/tokenizer/normalizers.h"

#include <algorithm>
#include <array>

#include "hexcast/generate/tokenizer/letter_case.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {
namespace {

/// These are Hugging Face's ranges, which leave out the start of CJK Extension E.
bool is_chinese(char32_t character) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kRanges = {{{0x3400, 0x4DBF},
                                                                     {0x4E00, 0x9FFF},
                                                                     {0xF900, 0xFAFF},
                                                                     {0x20000, 0x2A6DF},
                                                                     {0x2A700, 0x2B81F},
                                                                     {0x2B920, 0x2CEAF},
                                                                     {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kRanges,
                             [&](const auto& range) { return character >= range.first && character <= range.second; });
}

bool is_control_or_damaged(char32_t character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  return character == 0xFFFD || is_in_category(character, {"Cc", "Cf", "Co"});
}

std::string without_accents(const std::string& text) {
  std::u32string characters = code_points_of(normalize(text, "NFD"));
  std::erase_if(characters, [](char32_t each) { return is_in_category(each, {"Mn"}); });
  return utf8_of(characters);
}

}  // namespace

std::string lowercased(std::string_view text) {
  std::u32string lower;
  for (const char32_t character : code_points_of(text)) lower += in_case({&character, 1}, 0, Case::Lower);
  return utf8_of(lower);
}

std::string BertNormalizer::operator()(const std::string& text) const {
  std::u32string kept;
  for (const char32_t character : code_points_of(text)) {
    if (cleans && is_control_or_damaged(character)) continue;
    if (separates_chinese && is_chinese(character)) {
      kept += {U' ', character, U' '};
    } else {
      kept += cleans && is_white_space(character) ? U' ' : character;
    }
  }
  const std::string plain = strips_accents ? without_accents(utf8_of(kept)) : utf8_of(kept);
  return lowercases ? lowercased(plain) : plain;
}

CharsMap::CharsMap(std::string_view content) {
  const Bytes bytes = Bytes::copy_of(content);
  trie_ = bytes.slice(sizeof(uint32_t), bytes.read<uint32_t>(0));
  replacements_ = bytes.slice(sizeof(uint32_t) + trie_.size());
}

std::optional<std::string_view> CharsMap::find(std::string_view text) const {
  // A unit has its label in the low byte, two flags, and the offset of its children. A leaf has the top bit set.
  constexpr uint32_t kIsLeaf = 1U << 31;
  constexpr uint32_t kHasLeaf = 1U << 8;
  constexpr uint32_t kHasLongOffset = 1U << 9;
  const auto unit_at = [&](size_t index) { return trie_.read<uint32_t>(index * sizeof(uint32_t)); };
  const auto offset_of = [](uint32_t unit) { return (unit >> 10) << ((unit & kHasLongOffset) != 0 ? 8 : 0); };
  size_t node = offset_of(unit_at(0));
  for (const char each : text.substr(0, text.find('\0'))) {
    const auto byte = static_cast<uint8_t>(each);
    node ^= byte;
    const uint32_t unit = unit_at(node);
    if ((unit & (kIsLeaf | 0xFF)) != byte) break;
    node ^= offset_of(unit);
    if ((unit & kHasLeaf) == 0) continue;
    const std::string_view rest = replacements_.slice(unit_at(node) & ~kIsLeaf).text();
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

std::string CharsMap::operator()(const std::string& text) const {
  // Hugging Face looks up a short grapheme as a whole, and a longer one character by character.
  constexpr size_t kLongestWhole = 5;
  std::string result;
  for (std::string_view grapheme : graphemes_of(text)) {
    if (const auto whole = grapheme.size() <= kLongestWhole ? find(grapheme) : std::nullopt) {
      result += *whole;
      continue;
    }
    for (; !grapheme.empty(); grapheme.remove_prefix(character_length(grapheme))) {
      const std::string_view character = grapheme.substr(0, character_length(grapheme));
      result += find(character).value_or(character);
    }
  }
  return result;
}

}  // namespace hexcast::generate
