#pragma once

#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::tasks {

/// A T5 or Flan-T5 model in the form of transformers.
struct T5Checkpoint {
  Path folder;
  /// They are in float32. Each stack has an `embed_tokens` of its own, and `lm_head` holds the scale of its input.
  formats::NamedTensors tensors = {};
  int64_t width = 0;
  int64_t vocabulary = 0;
  int64_t head_count = 0;
  int64_t head_size = 0;
  int64_t encoder_layers = 0;
  int64_t decoder_layers = 0;
  /// The relative position bias has so many buckets, and its last ones begin at this distance.
  int64_t bucket_count = 0;
  int64_t max_distance = 0;
  double epsilon = 0;
  std::string activation = {};
  bool is_gated = false;
  /// It covers the weights and the configuration.
  std::string hash = {};
};

bool is_t5(const llm::Checkpoint& checkpoint);

T5Checkpoint read_t5(const llm::Checkpoint& checkpoint);

/// `model` is a folder, or a name on Hugging Face's hub.
T5Checkpoint open_t5(const std::string& model);

/// Returns a model that predicts the same, and loses less to quantization. A Hadamard rotation of each residual stream
/// spreads its outliers, and the logits lose their mean. The model's graphs must have been built, which checks it.
T5Checkpoint prepared_for_quantization(T5Checkpoint model);

}  // namespace hexcast::tasks
