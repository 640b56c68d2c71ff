#pragma once

#include "hexcast/base/file.h"
#include "hexcast/llm/graph.h"
#include "hexcast/quant/transplant.h"

// Builds a quantized decoder's graph for any Extent, and saves and loads such graphs.

namespace hexcast::llm {

/// The masks and the KV cache are quantized too, with the same encodings at every extent.
ir::Graph quantized_graph(const Config& config, const quant::QuantizedNodes& nodes, Extent extent);

/// Saves the graph as a .pt2 that PyTorch loads, with the graph's inputs in order.
void save_graph(const Path& path, const ir::Graph& graph);
/// The graph's weights stay in the mapped file.
ir::Graph load_graph(const Path& path);

}  // namespace hexcast::llm
