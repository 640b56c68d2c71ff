#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <span>

#include "hexcast/base/shape.h"
#include "hexcast/llm/roles.h"

namespace hexcast::llm {

/// The parameters of RoPE (rotary position embedding). Each frequency rotates one pair of a head's elements, and any
/// further elements stay unchanged.
struct Rope {
  std::vector<float> frequencies;
  int64_t head_size = 0;
  float amplitude = 1;
  /// The number of positions for which the model was trained with these frequencies.
  int64_t trained_positions = 0;

  bool operator==(const Rope&) const = default;
};

/// Everything that defines a decoder's computation, at one context length.
struct Config {
  struct Block {
    int64_t kv_heads;
    int64_t head_size;
    int64_t mlp_width;
    /// An index into `ropes`, or nothing for a block without RoPE.
    std::optional<size_t> rope = std::nullopt;
    bool has_sliding_window = false;
    /// The earlier block whose keys and values this one reads, if it has none of its own.
    std::optional<size_t> kv_source = std::nullopt;
    /// Whether the values come from the keys' linear layer.
    bool has_keys_as_values = false;
    /// Whether a short convolution or a delta net stands in place of attention.
    bool is_recurrent = false;
    bool has_experts = false;
  };

  struct DeltaNet {
    int64_t key_heads = 0;
    int64_t key_size = 0;
    int64_t value_heads = 0;
    int64_t value_size = 0;
  };

  struct Experts {
    int64_t count = 0;
    /// How many of them each token takes.
    int64_t chosen = 0;
    int64_t width = 0;
    /// Whether the weights of the chosen experts add up to 1.
    bool has_normalized_weights = false;
  };

  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t heads = 0;
  /// A block may have other sizes than these three.
  int64_t mlp_width = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  /// The size of the sliding window. It is 0 if no block has one, or if the window holds the whole context.
  int64_t window = 0;
  /// The number of rows of the RoPE tables. Those beyond the context let an answer go on after an eviction, without a
  /// change to the KV cache.
  int64_t positions = 0;
  /// The compiled decoder of a model with images takes embeddings in place of tokens.
  bool has_images = false;
  /// ExecuTorch's runner passes a second mask to some families, even if no window is shorter than the context.
  bool always_has_window_mask = false;
  std::vector<Block> blocks;

  // The norms
  double epsilon = 0;
  /// Layer norms in place of RMSNorms. They do not go with the norms of branches, queries or keys.
  bool has_layer_norms = false;
  /// This is added to the gains that the checkpoint has.
  float gain_offset = 0;
  /// Whether a norm follows attention and the MLP, before their results join the residual stream.
  bool has_branch_norms = false;
  /// Whether the MLP reads the same norm as attention, and not attention's result.
  bool has_parallel_branches = false;

  // The position encoding
  std::vector<Rope> ropes;
  /// Whether RoPE rotates neighbouring elements, and not one of each half.
  bool has_interleaved_rope = false;
  /// The rows of a table of position embeddings, or 0.
  int64_t learned_positions = 0;

  // Attention and the MLP
  bool has_qk_norms = false;
  bool has_value_norm = false;
  /// Whether a sigmoid gate multiplies attention's result, before its output layer.
  bool has_attention_gate = false;
  bool uses_gelu = false;
  bool has_gate = true;
  Experts experts;
  /// The linear layers that may have a bias.
  std::set<Role> biased_layers;

  // The recurrent blocks. Without the sizes of a delta net, they have only the convolution.
  int64_t convolution_taps = 0;
  DeltaNet delta_net;

  /// The width of each block's per-layer embedding, or 0, and the rows of their table.
  int64_t per_layer_width = 0;
  int64_t per_layer_vocabulary = 0;
  /// Whether the embedding tables are too large for the NPU. The CPU then reads their rows from the mapped file.
  bool has_tables_on_cpu = false;

  // The factors on the embeddings, on attention's scores, on the results of both branches, and on the logits
  double embedding_scale = 1;
  double score_scale = 1;
  double branch_scale = 1;
  double logit_scale = 1;
  /// Whether each block multiplies its result by a learned factor.
  bool has_block_scales = false;
  /// A soft cap c turns x into c * tanh(x / c).
  std::optional<double> score_cap;
  std::optional<double> logit_cap;

  /// If this is not 0, the LM head is two layers: one for so many of the first tokens, and one for the rest. A
  /// tokenizer lists its tokens roughly by their frequency, so the second layer can do with fewer bits.
  int64_t common_tokens = 0;
  bool ties_embeddings = false;
  Layout layout;

  /// The window of a .pte's second mask, or 0 if it has none.
  int64_t compiled_window() const { return window == 0 && always_has_window_mask ? context : window; }
  bool is_of_experts(const WeightId& id) const {
    return blocks[id.layer].has_experts && is_among(id.role, {Role::Gate, Role::Up, Role::Down});
  }
  bool has_recurrent_state() const { return std::ranges::any_of(blocks, &Block::is_recurrent); }
  bool has_delta_nets() const { return delta_net.key_heads > 0; }
  std::vector<size_t> blocks_with_kv_cache() const;
  /// For each of those, the frequencies of its RoPE, if it has one. The list is empty with learned positions, as no
  /// rotation then moves a key to another position.
  std::vector<std::vector<float>> rope_frequencies() const;
  /// Whether the residual stream starts as the tokens' embeddings alone, so that an image's can stand in for them.
  bool has_plain_embeddings() const { return learned_positions == 0 && !has_layer_norms && embedding_scale == 1; }

  /// The name that transformers gives a module within its block: in Llama, or else in the family that has the module.
  /// Graphs and recipes use these names.
  std::string module_of(Role role) const;
  Shape shape_of(const WeightId& id) const;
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
