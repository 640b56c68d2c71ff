#pragma once

#include "hexcast/drivers/encoder_decoder.h"
#include "hexcast/drivers/transcript.h"
#include "hexcast/drivers/whisper_rules.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::drivers {

/// Transcribes recordings with Whisper, by greedy search.
class Transcriber {
 public:
  /// What the model wrote for one window of features.
  struct Decoded {
    generate::Tokens prompt;
    /// They lack the end token.
    generate::Tokens tokens = {};
    double no_speech_probability = 0;
    double mean_log_probability = 0;
  };

  Transcriber(WhisperSettings settings, generate::Tokenizer tokenizer, EncoderDecoder model);
  static Transcriber of_bundle(const Path& folder, const pte::Program& program, const runtime::Platform& platform);

  const WhisperSettings& settings() const { return settings_; }
  EncoderDecoder& model() { return model_; }
  int64_t window_frames() const { return model_.input_shape()[2]; }

  /// The samples are mono, at 16 kHz, and from -1 to 1.
  Transcript transcribe(std::span<const float> samples, const SpeechRequest& request);

  /// The features [1, bins, frames] of at most one window of samples.
  Tensor features_of(std::span<const float> samples) const;
  /// Detects the request's language if that is empty, and writes it there. The window has timestamps if it asks.
  Decoded decode(const Tensor& window, SpeechRequest& request);

 private:
  Tensor window_of(const Tensor& features, int64_t first) const;
  std::string text_of(std::span<const generate::Token> tokens) const;
  int64_t add_segments(const generate::Tokens& tokens, int64_t first_frame, int64_t frame_count,
                       Transcript& transcript) const;

  WhisperSettings settings_;
  generate::Tokenizer tokenizer_;
  EncoderDecoder model_;
};

/// Fills in the checkpoint's defaults. Throws a UsageError for a language or a task that the model lacks.
SpeechRequest settle(SpeechRequest request, const WhisperSettings& settings);

}  // namespace hexcast::drivers
