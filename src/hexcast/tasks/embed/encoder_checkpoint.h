#pragma once

#include "hexcast/drivers/text_encoder.h"
#include "hexcast/formats/weights/safetensors.h"
#include "hexcast/tasks/embed/family.h"

namespace hexcast::tasks {

enum class Pooling : uint8_t { FirstToken, Max, Mean, SumOverRootOfLength };

/// A sentence-transformers model or a cross-encoder, as their library would load it.
struct EncoderCheckpoint {
  /// A linear layer after pooling. `activation` is named as in transformers, or is empty.
  struct Dense {
    std::string module;
    std::string activation;
  };

  Path folder;
  const EncoderFamily* family = nullptr;
  /// They are in float32, and are named without the family's prefix.
  formats::NamedTensors tensors = {};
  int64_t width = 0;
  int64_t layer_count = 0;
  int64_t head_count = 0;
  std::string activation = {};
  double epsilon = 0;
  /// The results are joined, in this order.
  std::vector<Pooling> poolings = {};
  std::vector<Dense> dense_layers = {};

  /// Its only length is the checkpoint's maximum.
  drivers::EncoderSettings settings = {};
  /// A tokenizer.json that needs no settings beside it.
  std::string tokenizer = {};
  /// It covers the weights and all settings.
  std::string hash = {};

  drivers::TextEncoder encoder_with(const Ints& lengths) const;
};

/// `model` is a folder, or a name on Hugging Face's hub.
EncoderCheckpoint open_encoder(const std::string& model);

}  // namespace hexcast::tasks
