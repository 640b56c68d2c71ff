#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::analysis {

/// Returns the quantized graph without encodings, and with the float model's constants. It computes what the float
/// model does, but with the quantized graph's nodes and names. A node that the float model lacks keeps its own
/// constants.
ir::Graph float_twin(const ir::Graph& quantized, const ir::Graph& float_model);

}  // namespace hexcast::analysis
