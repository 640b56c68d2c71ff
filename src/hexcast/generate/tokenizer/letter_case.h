#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hexcast::generate {

enum class Case : uint8_t { Lower, Upper, Title, Folded };

/// Returns nothing for a character that has no case.
std::optional<Case> case_of(char32_t character);

/// Converts the case of one character by Unicode's full mappings: ß becomes SS, and Σ becomes ς at the end of a word.
std::u32string in_case(std::u32string_view text, size_t position, Case wanted);

}  // namespace hexcast::generate
