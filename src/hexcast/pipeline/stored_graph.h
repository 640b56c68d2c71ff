#pragma once

#include "hexcast/base/file.h"
#include "hexcast/ir/graph.h"

namespace hexcast::pipeline {

/// Saves a quantized graph as a .pt2 that PyTorch loads, with the graph's inputs in order.
void save_graph(const Path& path, const ir::Graph& graph);
/// The graph's weights stay in the mapped file.
ir::Graph load_graph(const Path& path);
/// Takes a loaded graph's constants out of memory, until they are read again.
void release_constants(const ir::Graph& graph);

}  // namespace hexcast::pipeline
