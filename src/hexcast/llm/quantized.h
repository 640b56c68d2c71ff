#pragma once

#include "hexcast/base/file.h"
#include "hexcast/llm/graph.h"
#include "hexcast/quant/transplant.h"

// A quantized decoder, at any extent and in its files.

namespace hexcast::llm {

/// Masks and caches have encodings, which are the same at every extent.
ir::Graph quantized_graph(const Config& config, const quant::QuantizedNodes& nodes, Extent extent);

/// As a .pt2 that PyTorch loads, with the graph's inputs in order.
void save_graph(const Path& path, const ir::Graph& graph);
/// Its weights stay in the mapped file.
ir::Graph load_graph(const Path& path);

}  // namespace hexcast::llm
