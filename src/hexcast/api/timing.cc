#include "hexcast/api/timing.h"

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::api {
namespace {

using Overhead = analysis::TimedNode::Overhead;

std::string precision_of(const ir::Type& type) {
  if (type.encoding) return type.encoding->grid.bits() > 8 ? "16 bits" : "8 bits";
  return is_float(type.dtype) ? "fp16" : "integers";
}

Overhead overhead_of(const ir::Node& node) {
  if (node.as<ir::Requantize>() != nullptr) return Overhead::Conversion;
  return node.as<ir::Transpose>() != nullptr ? Overhead::Transpose : Overhead::None;
}

double noise_share_of(const analysis::Layer& layer) {
  double sum = 0;
  for (const auto& effect : {layer.effect, layer.weight_effect, layer.activation_effect})
    sum += analysis::noise_share_of(effect);
  return std::min(sum, 1e30);
}

}  // namespace

analysis::Timing timing_of(const compiler::CompiledMethod& method, const std::vector<analysis::Layer>& layers) {
  const compiler::Placement& placement = *method.kept.placement;
  const ir::Graph& graph = placement.graph;
  analysis::Timing timing = {method.prediction.latency, method.prediction.call_ms};
  std::map<ir::ValueId, size_t> producers;
  for (size_t i = 0; i < graph.user_input_count(); ++i) {
    const ir::Value& input = graph.values[graph.inputs[i]];
    producers[graph.inputs[i]] = i;
    timing.nodes.push_back(
        {input.name, "", "input " + input.name, precision_of(input.type), to_string(input.type.shape)});
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const ir::Node& node = graph.nodes[i];
    const ir::Value& result = graph.values[node.outputs[0]];
    const bool is_on_cpu = placement.on_cpu.contains(i);
    const latency::NodeTime& time = method.prediction.nodes.at(i);
    // A reshape that takes no time would only clutter the drawing.
    if (node.as<ir::Reshape>() != nullptr && time.total == 0 && producers.contains(node.inputs[0])) {
      producers[node.outputs[0]] = producers.at(node.inputs[0]);
      continue;
    }
    analysis::TimedNode timed = {.tensor = result.name,
                                 .module = node.origin->module,
                                 .op = is_linear_layer(graph, node) ? "linear" : std::string(name_of(node.op)),
                                 .precision = is_on_cpu ? "CPU" : precision_of(result.type),
                                 .shape = to_string(result.type.shape),
                                 .milliseconds = time.total,
                                 .spill_ms = time.spill,
                                 .overhead = is_on_cpu ? Overhead::Cpu : overhead_of(node)};
    for (const ir::ValueId id : node.inputs) {
      if (producers.contains(id)) timed.sources.push_back(producers.at(id));
    }
    for (const ir::ValueId id : node.outputs) producers[id] = timing.nodes.size();
    timing.nodes.push_back(std::move(timed));
  }
  for (const analysis::Layer& layer : layers) {
    // A search does not estimate the noise of fp16. Such a layer gets no figure, as it would otherwise show as exact.
    if (!layer.effect && !layer.weight_effect && !layer.activation_effect) continue;
    const std::string op = layer.op == "input" ? std::string(ir::Requantize::name()) : layer.op;
    timing.noises.push_back({layer.tensor, layer.module, op, noise_share_of(layer)});
  }
  return timing;
}

}  // namespace hexcast::api
