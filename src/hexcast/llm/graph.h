#pragma once

#include "hexcast/llm/layers.h"

// A decoder as an ordinary graph. A quantized node has the same name in every graph that is made here.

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
  /// Whether each token belongs to a text of its own, and so has its own recurrent state.
  bool has_streams = false;
};

/// Builds the decoder, with the inputs and outputs of generate::Method. If the tokens fill all slots, there is no KV
/// cache and no recurrent state.
ir::Graph whole_graph(const Config& config, const Weights& weights, Extent extent);

/// A part of the decoder without a KV cache. Each of its inputs is one of the decoder's, or has the name under which an
/// earlier stage lists it in `outputs`.
struct Stage {
  ir::Graph graph;
  std::vector<std::string> outputs;
};

Stage embedding_stage(const Config& config, const Weights& weights, int64_t tokens);
Stage block_stage(const Config& config, const Weights& weights, size_t layer, int64_t tokens);
Stage head_stage(const Config& config, const Weights& weights, int64_t tokens);

inline constexpr const char* kEmbeddingsInput = "embeddings";
inline constexpr const char* kLogits = "lm_head";
inline constexpr const char* kRareLogits = "rare_logits";

}  // namespace hexcast::llm
