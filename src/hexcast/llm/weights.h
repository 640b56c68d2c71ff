#pragma once

#include <functional>

#include "hexcast/ir/graph.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {

struct Checkpoint;

/// Looks up a constant of the decoder's graph by a name such as "layers.0.mlp.up_proj.weight". Only a bias may be
/// absent.
using Weights = std::function<std::optional<ir::Value>(const std::string& name, const Shape& shape)>;

/// Each row of the embedding table is normalized to magnitude 1, so that one encoding suits all rows. This column holds
/// the scales that restore the rows.
inline constexpr const char* kEmbeddingScales = "embed_tokens.scales";

/// Fails unless the checkpoint has the tensors that the configuration implies, and no others.
void check_tensors(const Checkpoint& checkpoint, const Config& config);

/// Gemma's norms after each branch would need the Hadamard rotation undone at run time.
inline bool can_rotate(const Config& config) { return !config.is_gemma; }

/// Returns float weights, with the attention scores' scale folded in. A rotated model computes the same logits, but its
/// residual stream and its attention values get a Hadamard rotation (llm/rotation.h), which spreads their outliers. The
/// arguments must outlive the result.
Weights float_weights(const Checkpoint& checkpoint, const Config& config, bool rotated);

/// Quantizes the linear layers' weights to 8 bits, which takes a quarter of the memory.
Weights compact_weights(const Weights& floats);

/// Shapes without data, for a graph whose constants are replaced.
Weights weights_without_data();

}  // namespace hexcast::llm
