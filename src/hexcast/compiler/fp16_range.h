#pragma once

#include "hexcast/passes/float32_nodes.h"

// Handles values that a graph's constants and encodings show to lie outside the range of fp16.

namespace hexcast::compiler {

/// Finds the float nodes whose results would change if such a value were clamped to fp16's range.
passes::Float32Nodes find_nodes_beyond_fp16(const ir::Graph& graph);

/// Clamps the constants of the nodes that are not `on_cpu`. They are masks and fillers, so any huge number will do.
ir::Graph fit_constants_to_fp16(ir::Graph graph, const std::map<size_t, std::string>& on_cpu);

}  // namespace hexcast::compiler
