#pragma once

#include "hexcast/drivers/whisper_rules.h"
#include "hexcast/formats/weights/safetensors.h"

namespace hexcast::tasks {

/// A Whisper model in the form of transformers.
struct WhisperCheckpoint {
  struct Stack {
    int64_t layer_count = 0;
    int64_t head_count = 0;
    /// The encoder has one position for two frames of features, and the decoder one for each token.
    int64_t position_count = 0;
  };

  Path folder;
  /// They are in float32, and are named without "model.".
  formats::NamedTensors tensors = {};
  int64_t width = 0;
  int64_t mel_bins = 0;
  int64_t vocabulary = 0;
  Stack encoder = {};
  Stack decoder = {};
  std::string activation = {};

  drivers::WhisperSettings settings = {};
  /// A tokenizer.json, which serves to decode.
  std::string tokenizer = {};
  /// It covers the weights and all settings.
  std::string hash = {};
};

/// `model` is a folder, or a name on Hugging Face's hub.
WhisperCheckpoint open_whisper(const std::string& model);

}  // namespace hexcast::tasks
