#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// Replaces each quantize that is only dequantized again with a clamp and a rounding in floats.
ir::Graph without_round_trips(const ir::Graph& graph);

}  // namespace hexcast::compiler
