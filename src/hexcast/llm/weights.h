#pragma once

#include <functional>

#include "hexcast/ir/graph.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {

struct Checkpoint;

/// Looks up a constant of the decoder's graph. Only a bias may be absent.
using Weights = std::function<std::optional<ir::Value>(const WeightId& id, const Shape& shape)>;

/// A norm after a branch would need the Hadamard rotation undone at run time.
inline bool can_rotate(const Config& config) { return !config.has_branch_norms; }

/// Returns float weights, with the configuration's scales folded in, and with layer norms turned into RMSNorms. A
/// rotated model computes the same logits, but its residual stream and its attention values get a Hadamard rotation
/// (llm/rotation.h), which spreads their outliers. The arguments must outlive the result.
Weights float_weights(const Checkpoint& checkpoint, const Config& config, bool rotated);

/// Quantizes the linear layers' weights to 8 bits, which takes a quarter of the memory.
Weights compact_weights(const Weights& floats);

/// Turns the tables that the CPU reads into int8, and their scales into the steps of those integers.
Weights with_byte_tables(const Config& config, const Weights& floats);

/// Shapes without data, for a graph whose constants are replaced.
Weights weights_without_data(const Config& config);

}  // namespace hexcast::llm
