#pragma once

#include <string>

namespace hexcast::tasks {

/// A family of BERT-like encoders. They compute the same, and differ in the names of their modules and in details.
struct EncoderFamily {
  /// A checkpoint with a head has this before the names of the encoder's tensors.
  std::string prefix;
  /// This and a number name a layer. The names after it are within the layer.
  std::string layers = "encoder.layer";
  std::string attention = "attention.self";
  std::string query = "query";
  std::string key = "key";
  std::string value = "value";
  std::string attention_output = "attention.output.dense";
  std::string attention_norm = "attention.output.LayerNorm";
  std::string mlp_input = "intermediate.dense";
  std::string mlp_output = "output.dense";
  std::string mlp_norm = "output.LayerNorm";

  /// The head for sequence classification, which a reranker has.
  std::string head_input = "classifier.dense";
  std::string head_activation = "tanh";
  std::string head_output = "classifier.out_proj";

  bool has_token_types = true;
  /// Whether positions count from after the padding token's id.
  bool has_offset_positions = false;
  /// Whether attention's scores get a bias by the distance of the tokens, as in T5.
  bool has_relative_bias = false;
};

/// Fails on another `model_type` than those of the known families.
const EncoderFamily& encoder_family(const std::string& model_type);

}  // namespace hexcast::tasks
