#pragma once

#include "hexcast/llm/weights.h"

// A decoder as an ordinary graph. A node has the same name in every graph that is made here.

namespace hexcast::llm {

/// Which part of the model a graph computes.
enum class Part : uint8_t { Whole, TokenEmbedding, AfterTokenEmbedding };

struct Extent {
  /// The number of new tokens in each call.
  int64_t tokens;
  /// The number of positions that attention covers: the KV cache's `slots - tokens`, and the new tokens.
  int64_t slots;
  /// Whether the graph takes a second mask even if no block has a sliding window.
  bool has_second_mask = false;
  Part part = Part::Whole;
};

/// Builds the decoder, with the inputs and outputs of generate::Method. If the tokens fill all slots, there is no KV
/// cache.
ir::Graph whole_graph(const Config& config, const Weights& weights, Extent extent);

// The following functions build the decoder in stages, without a KV cache.
/// Maps tokens and positions to the hidden state, and to the cosines and sines of each RoPE.
ir::Graph embedding_stage(const Config& config, const Weights& weights, int64_t tokens);
/// Maps the hidden state, a mask, and RoPE's cosines and sines (if the block uses RoPE) to the next hidden state.
ir::Graph block_stage(const Config& config, const Weights& weights, size_t layer, int64_t tokens);
ir::Graph head_stage(const Config& config, const Weights& weights, int64_t tokens);

/// Returns the name of a block's tensor, such as its "scores", "masked" scores, "mixed" values or "output".
std::string tensor_name(size_t layer, std::string_view part);
inline constexpr const char* kEmbeddingsInput = "embeddings";
inline constexpr const char* kEmbeddingRows = "embedding_rows";
inline constexpr const char* kEmbedded = "embedded";
inline constexpr const char* kPositioned = "positioned";
inline constexpr const char* kLogits = "lm_head";

}  // namespace hexcast::llm
