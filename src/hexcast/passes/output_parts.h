#pragma once

#include "hexcast/ir/graph.h"

// A detector ends in a cat of boxes in pixels and scores below 1. Such parts need their own scales and their own SQNRs.

namespace hexcast::passes {

/// Parts count as unlike if the magnitude of one is more than this many times that of another.
inline constexpr double kUnlikeRatio = 4;

/// The cats and moves that an output ends in.
struct JoinedOutput {
  /// The cats and moves, in execution order.
  std::vector<const ir::Node*> nodes;
  /// The values that the cats join. Both lists are empty if there is no cat.
  std::vector<ir::ValueId> parts;
};

JoinedOutput find_joined_output(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId output);

/// Returns, for each of the user's outputs, an int32 tensor that gives each element the number of its part. The tensor
/// is empty for an output without parts.
Tensors label_output_parts(const ir::Graph& graph);

}  // namespace hexcast::passes
