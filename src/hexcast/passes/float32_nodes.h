#pragma once

#include <map>
#include <string_view>

#include "hexcast/passes/cones.h"

// The nodes that neither fp16 nor an encoding computes rightly, whatever the samples show. They run on the CPU.

namespace hexcast::passes {

/// Each with the reason.
using Float32Nodes = std::map<const ir::Node*, std::string_view>;

/// Tests for infinity and NaN, and whole numbers in floats, with what they are computed from.
Float32Nodes find_exact_nodes(const ir::Graph& graph);

/// A sine or cosine, with the arithmetic that gives its angle since the last layer.
NodeSet angle_cone(const ir::Graph& graph, const ir::Uses& uses, const ir::Node& node);

/// Sines and cosines of angles that may be many turns large, as those of positions, times and running phases are.
Float32Nodes find_unbounded_angles(const ir::Graph& graph);

inline bool takes_angle(const ir::Node& node) { return node.applies(ir::kSin) || node.applies(ir::kCos); }

}  // namespace hexcast::passes
