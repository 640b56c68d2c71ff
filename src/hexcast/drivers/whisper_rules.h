#pragma once

#include <map>
#include <span>

#include "hexcast/base/json.h"
#include "hexcast/generate/tokenizer/bpe.h"

// Whisper's generation config, and the rules by which it chooses tokens.

namespace hexcast::drivers {

inline constexpr const char* kSpeechDescription = "speech.json";
inline constexpr int kSpeechVersion = 1;

struct WhisperSettings {
  using Token = generate::Token;

  Token start_token = 0;
  /// The tokens of text are below this.
  Token end_token = 0;
  /// The token for no speech comes before this one, and the timestamps follow it, 20 ms apart.
  Token no_timestamps_token = 0;
  generate::Tokens suppressed = {};
  generate::Tokens suppressed_at_start = {};
  /// The tokens by a code such as "en", and by "transcribe" or "translate". An English-only model has none.
  std::map<std::string, Token> languages = {};
  std::map<std::string, Token> tasks = {};
  /// The checkpoint's defaults. Without a language, the model detects it.
  std::string language = {};
  std::string task = {};
  bool has_timestamps = false;
  int64_t latest_first_timestamp = 0;
  int64_t most_new_tokens = 0;

  Token first_timestamp() const { return no_timestamps_token + 1; }
  /// Fails if a token is not the model's.
  void check(int64_t vocabulary) const;
};

Json describe_settings(const WhisperSettings& settings);
WhisperSettings read_whisper_settings(const Path& bundle);

/// The logarithm of the sum of the values' exponentials.
double log_sum_exp(std::span<const float> values);

/// Sets the logits of all tokens that must not follow the `written` ones to minus infinity.
void apply_rules(const WhisperSettings& settings, const generate::Tokens& written, bool has_timestamps,
                 std::span<float> logits);

}  // namespace hexcast::drivers
