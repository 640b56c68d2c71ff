#pragma once

#include "hexcast/llm/weights.h"

// A decoder as an ordinary graph. A node has the same name in every graph that is made here.

namespace hexcast::llm {

struct Extent {
  /// New ones in each call.
  int64_t tokens;
  /// All that a token can see. What the new ones leave is the cache.
  int64_t slots;
};

/// With the inputs and outputs of generate::Method. If the tokens fill all slots, there are no caches.
ir::Graph whole_graph(const Config& config, const Weights& weights, Extent extent);

// The same in stages, without caches.
/// From tokens and positions, to the hidden state and each rope's cosines and sines.
ir::Graph embedding_stage(const Config& config, const Weights& weights, int64_t tokens);
/// From the hidden state, a mask, and the cosines and sines if the block has a rope, to the next hidden state.
ir::Graph block_stage(const Config& config, const Weights& weights, size_t layer, int64_t tokens);
ir::Graph head_stage(const Config& config, const Weights& weights, int64_t tokens);

/// Of a block's tensor, such as its "scores", "masked" scores, "mixed" values or "output".
std::string tensor_name(size_t layer, std::string_view part);
inline constexpr const char* kEmbeddingRows = "embedding_rows";
inline constexpr const char* kEmbedded = "embedded";

}  // namespace hexcast::llm
