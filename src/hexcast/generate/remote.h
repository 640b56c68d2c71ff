#pragma once

#include "hexcast/generate/continuation.h"

// How the host talks to `hexcast-run --serve`, which keeps a model and its KV cache loaded on a device.

namespace hexcast::generate {

/// The host sends one such line for each answer.
struct Request {
  Prompt prompt;
  int64_t most_new_tokens;
};

std::string request_line(const Request& request);
Request parse_request(const std::string& line);
/// A request's images have no pixel values. Those are in files of this name, as float32.
std::string image_file_name(const Image& image);

/// The runner prints a line for each token, and then one that starts with this word and sums the answer up.
inline constexpr std::string_view kTokenLine = "token ";
inline constexpr std::string_view kSummaryLine = "answered ";

std::string summary_line(const Continuation& answer);
/// The result has no tokens.
Continuation parse_summary(const std::string& line);

}  // namespace hexcast::generate
