#pragma once

#include <functional>

#include "hexcast/ir/graph.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {

struct Checkpoint;

/// A constant of the decoder's graph, by a name such as "layers.0.mlp.up_proj.weight". Only a bias may be absent.
using Weights = std::function<std::optional<ir::Value>(const std::string& name, const Shape& shape)>;

/// The graph's embedding has rows of magnitude 1, which suit one encoding, and this column of their factors.
inline constexpr const char* kEmbeddingScales = "embed_tokens.scales";

/// Fails unless the checkpoint has the tensors that the configuration implies, and no others.
void check_tensors(const Checkpoint& checkpoint, const Config& config);

/// Gemma's norms after each branch would need the rotation undone at run time.
inline bool can_rotate(const Config& config) { return !config.is_gemma; }

/// In floats, with the scores' scale folded in. A rotated model computes the same logits, but its residual stream and
/// its values are turned (llm/rotation.h), so that their outliers spread. The arguments must outlive the result.
Weights float_weights(const Checkpoint& checkpoint, const Config& config, bool rotated);

/// The linear layers rounded to 8 bits, for a quarter of the memory.
Weights compact_weights(const Weights& floats);

/// Shapes without data, for a graph whose constants are replaced.
Weights weights_without_data();

}  // namespace hexcast::llm
