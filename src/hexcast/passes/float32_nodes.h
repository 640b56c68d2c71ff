#pragma once

#include <map>
#include <string_view>

#include "hexcast/passes/cones.h"

// Finds the nodes that neither fp16 nor quantization computes correctly, whatever the samples show.
// They run on the CPU.

namespace hexcast::passes {

/// Maps each node to the reason why it needs float32.
using Float32Nodes = std::map<const ir::Node*, std::string_view>;

/// Finds tests for infinity and NaN, and nodes that need exact whole numbers in floats, with the nodes that feed them.
Float32Nodes find_exact_nodes(const ir::Graph& graph);

/// Returns a sine or cosine node, with the arithmetic since the last layer that computes its angle.
NodeSet angle_cone(const ir::Graph& graph, const ir::Uses& uses, const ir::Node& node);

/// Finds sines and cosines whose angles may span many periods, as those from positions, times and running phases do.
Float32Nodes find_unbounded_angles(const ir::Graph& graph);

inline bool takes_angle(const ir::Node& node) { return node.applies(ir::kSin) || node.applies(ir::kCos); }

}  // namespace hexcast::passes
