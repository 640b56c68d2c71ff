#pragma once

#include "hexcast/analysis/layer.h"
#include "hexcast/quant/quantize.h"

namespace hexcast::search {

/// Gives some nodes, by position, a finer scheme.
struct Step {
  std::vector<size_t> nodes;
  /// Null for float32 on the CPU.
  const quant::Scheme* scheme;
};

/// In the order of the noise that they remove for their cost.
using Steps = std::vector<Step>;

/// From 8a8w to 16a8w, from the probed layers of the 8a8w graph.
Steps widen_activations(const quant::Calibrated& model, const ir::Graph& quantized,
                        const std::vector<analysis::Layer>& layers);

/// From 16a8w on, to 16-bit weights and fp16, from the probed layers of the 16a8w graph.
Steps widen_further(const quant::Calibrated& model, const ir::Graph& quantized,
                    const std::vector<analysis::Layer>& layers);

/// The same steps, but with the CPU in the place of fp16 for all nodes but products.
Steps with_cpu_for_fp16(const ir::Graph& graph, const Steps& steps);

}  // namespace hexcast::search
