#pragma once

#include <cstdint>
#include <string>

namespace hexcast::generate {

/// Milliseconds since 1970.
double now_ms();

/// The timings of one answer. As in ExecuTorch's runners, the token that prefill yields does not count as generated.
struct Timings {
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  double load_start_ms = 0;
  double load_end_ms = 0;
  double start_ms = 0;
  double prompt_end_ms = 0;
  double first_token_ms = 0;
  double end_ms = 0;
  double sampling_ms = 0;
  double model_ms = 0;

  /// The rates are in tokens per second, and 0 if there were no tokens.
  double prefill_rate() const;
  double decode_rate() const;
  /// The JSON object of ExecuTorch's PyTorchObserver line.
  std::string to_json() const;
  static Timings from_json(const std::string& text);
};

}  // namespace hexcast::generate
