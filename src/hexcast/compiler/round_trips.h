#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// Clamps and rounds floats in the place of each quantize that is only dequantized again.
ir::Graph without_round_trips(const ir::Graph& graph);

}  // namespace hexcast::compiler
