#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// Replaces each quantize that is only dequantized again with a clamp and a rounding in floats.
/// With `has_quantized_ports`, an output keeps its quantize, as its dequantize is dropped later.
ir::Graph without_round_trips(const ir::Graph& graph, bool has_quantized_ports);

}  // namespace hexcast::compiler
