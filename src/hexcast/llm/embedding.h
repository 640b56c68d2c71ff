#pragma once

#include "hexcast/llm/layers.h"
#include "hexcast/quant/quantize.h"

// What a decoder computes before its first block.

namespace hexcast::llm {

inline constexpr const char* kEmbedded = "embedded";

/// Returns [1, tokens, width].
ir::Var embed(Layers& layers, ir::Var tokens);
ir::Var with_learned_positions(Layers& layers, ir::Var embedded, ir::Var positions);
/// Returns the per-layer embeddings of all blocks, as [tokens, blocks, their width].
ir::Var per_layer_inputs(Layers& layers, ir::Var tokens, ir::Var embedded);

/// Sets the precisions of those nodes. Their ranges come from the tables, as calibration sees only some of the tokens.
/// Images share the embeddings' range.
void adjust_embedding(double largest_of_images, const quant::Calibrated& model, quant::Choices& choices);

}  // namespace hexcast::llm
