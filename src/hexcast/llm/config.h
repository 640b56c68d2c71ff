#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace hexcast::llm {

/// The parameters of RoPE (rotary position embedding). Each frequency rotates one pair of a head's elements, and any
/// further elements stay unchanged.
struct Rope {
  std::vector<float> frequencies;
  float amplitude = 1;
  /// The number of positions for which the model was trained with these frequencies.
  int64_t trained_positions = 0;

  bool operator==(const Rope&) const = default;
};

/// Everything that defines a decoder's computation, at one context length.
struct Config {
  struct Block {
    /// An index into `ropes`, or nothing for a block without RoPE.
    std::optional<size_t> rope;
    bool has_sliding_window = false;
  };

  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  /// The size of the sliding window. It is 0 if no block has one, or if the window holds the whole context.
  int64_t window = 0;
  /// The number of rows of the RoPE tables. Those beyond the context let an answer go on after an eviction, without a
  /// change to the KV cache.
  int64_t positions = 0;
  double epsilon = 0;
  double score_scale = 0;
  bool uses_gelu = false;
  bool has_qk_norms = false;
  /// In Gemma, a norm follows each branch, norm gains are stored minus 1, and embeddings are scaled by sqrt(width).
  bool is_gemma = false;
  bool ties_embeddings = false;
  /// The compiled decoder of a model with images takes embeddings in place of tokens.
  bool has_images = false;
  /// The linear layers of a block that may have a bias, such as "q_proj".
  std::vector<std::string> biased_layers;
  std::vector<Rope> ropes;
  std::vector<Block> blocks;

  /// The window of a .pte's second mask, or 0 if it has none. ExecuTorch's runner always passes one to Gemma 3.
  int64_t compiled_window() const { return window == 0 && is_gemma ? context : window; }
  /// For each block, the frequencies of its RoPE, if it has one.
  std::vector<std::vector<float>> rope_frequencies() const;
};

/// Fails on a token that the model lacks.
void check_tokens(const Config& config, std::span<const int32_t> tokens);

/// Whether config.json is that of SmolVLM or Idefics3.
bool has_images(const nlohmann::ordered_json& json);

/// Parses Hugging Face's config.json. Fails on a setting that changes the maths and is not implemented.
Config parse_config(const nlohmann::ordered_json& json, int64_t context);

/// `parameters` are in the form of transformers 5, with "rope_type" and "rope_theta".
Rope parse_rope(const nlohmann::ordered_json& parameters, int64_t head_size, int64_t longest, int64_t context);

}  // namespace hexcast::llm
