#pragma once

#include "hexcast/analysis/layer.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/ir/graph.h"

namespace hexcast::analysis {

/// Which of a layer's figures to measure. Each effect costs half a run of the model for each layer and sample.
enum class Depth : uint8_t {
  Everything,  ///< All local figures, and `effect`.
  ActivationEffects,
  WeightEffects,
  SeparateEffects,
};

/// The nodes of a graph that count as layers.
std::vector<const ir::Node*> find_layers(const ir::Graph& graph);

/// Describes a layer, without measuring its figures.
Layer describe_layer(const ir::Graph& graph, const ir::Uses& uses, const ir::Node& node);

/// Measures each layer's errors, given simplified, legalized graphs. The effects are measured on as many samples as a
/// fixed amount of work allows. If the graph is too large even for one sample, a layer's own error stands in for them.
std::vector<Layer> probe_layers(const ir::Graph& float_model, const ir::Graph& quantized,
                                const std::vector<Tensors>& samples, Depth depth, Rows rows = Rows::BySize);

/// Returns Layer::back_end for each of `find_layers(graph)`, from their values on the emulator.
/// The graph must be laid out.
std::vector<double> probe_back_end(const ir::Graph& graph, const Tensors& sample, const Tensors& compiled);

}  // namespace hexcast::analysis
