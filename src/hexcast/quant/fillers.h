#pragma once

#include "hexcast/passes/cones.h"
#include "hexcast/quant/calibrate.h"

namespace hexcast::quant {

/// A filler is a huge or infinite value that marks an element as invalid, and would swamp the range of the others.
/// Returns the nodes that make or read tensors with fillers. The negative masks of a softmax do not count.
passes::NodeSet find_nodes_with_fillers(const ir::Graph& graph, const Sharing& sharing, const Ranges& ranges,
                                        const ir::Grid& grid);

}  // namespace hexcast::quant
