#pragma once

#include "hexcast/llm/graph.h"
#include "hexcast/quant/transplant.h"

namespace hexcast::llm {

/// Builds the quantized decoder's graph. The masks and the KV cache have the same encodings at every extent.
ir::Graph quantized_graph(const Config& config, const quant::QuantizedNodes& nodes, Extent extent);

}  // namespace hexcast::llm
