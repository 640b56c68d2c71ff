#pragma once

// Only fmt's small front end is included here: its full header doubles the build time of a typical file.
#include <fmt/base.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hexcast {

std::string vformat(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return hexcast::vformat(pattern.get(), fmt::make_format_args(arguments...));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string replaced(std::string_view text, std::string_view part, std::string_view replacement);

/// Compares the letters of ASCII without their case.
bool equals_ignoring_case(std::string_view a, std::string_view b);

std::string to_base64(std::string_view bytes);
/// Returns nothing if the text is not in base 64.
std::optional<std::string> from_base64(std::string_view text);

/// "[1, 3, 224]"
std::string to_string(const std::vector<int64_t>& numbers);

/// "11.7 MB"
std::string describe_bytes(uint64_t bytes);

/// "1 sample", "2 samples"
std::string count_of(size_t count, std::string_view noun);

/// " (did you mean SM8750?)", or nothing if no choice is close to the word.
std::string suggestion(std::string_view word, const std::vector<std::string>& choices);

/// Makes text safe inside an element or a quoted attribute of HTML or SVG.
std::string escape_markup(std::string_view text);

}  // namespace hexcast
