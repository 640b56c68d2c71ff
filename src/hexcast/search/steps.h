#pragma once

#include "hexcast/analysis/layer.h"
#include "hexcast/quant/quantize.h"

namespace hexcast::search {

/// Gives some nodes, by position, a finer scheme.
struct Step {
  std::vector<size_t> nodes;
  /// A null scheme means float32 on the CPU.
  const quant::Scheme* scheme;
  /// Estimates of the noise that the step removes, as a share of the outputs' signal, and of its cost in bytes moved.
  /// They are 0 where a space has none.
  double noise = 0;
  double cost = 0;

  bool operator==(const Step& other) const { return nodes == other.nodes && scheme == other.scheme; }
};

/// Steps are sorted by the noise that they remove for their cost, the best first.
using Steps = std::vector<Step>;

/// Returns the number of a layer's weights, or 0 for a node that has none.
int64_t weight_count(const ir::Graph& graph, const ir::Node& node);

/// More bits for an embedding table make the file much larger, and nothing faster.
bool reads_table(const ir::Graph& graph, const ir::Node& node);

/// Returns the steps from 8a8w to 16a8w, given the probed layers of the 8a8w graph.
Steps widen_activations(const quant::Calibrated& model, const ir::Graph& quantized,
                        const std::vector<analysis::Layer>& layers);

/// Returns the steps from 16a8w to 16-bit weights and fp16, given the probed layers of the 16a8w graph.
Steps widen_further(const quant::Calibrated& model, const ir::Graph& quantized,
                    const std::vector<analysis::Layer>& layers);

/// Returns the step that puts all nodes in fp16 whose values it holds, or nothing if the chip has no fp16.
std::optional<Step> widen_all_to_fp16(const quant::Calibrated& model);

/// Returns the steps with the CPU in place of fp16, for all nodes but matmuls, convolutions and pools.
Steps with_cpu_for_fp16(const ir::Graph& graph, const Steps& steps);

}  // namespace hexcast::search
