#include "hexcast/passes/channel_scales.h"

#include "hexcast/ir/rewrite.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Gives an operand a copy of its own, with each element multiplied by `factor(output channel, input channel)`.
template <class Factor>
void scale_operand(Graph& graph, ValueId& operand, const Factor& factor) {
  Value value = graph.values[operand];
  const Shape& shape = value.type.shape;
  const int64_t inputs = shape.size() > 1 ? shape[1] : 1;
  const int64_t taps = element_count(shape) / (shape[0] * inputs);
  value.data = value.data->clone();
  float* element = value.data->mutable_values<float>().data();
  for (int64_t output = 0; output < shape[0]; ++output) {
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t tap = 0; tap < taps; ++tap) *element++ *= factor(output, input);
    }
  }
  operand = graph.values.size();
  graph.values.push_back(std::move(value));
}

}  // namespace

std::vector<ScalableTensor> find_scalable_tensors(const Graph& graph) {
  const Uses uses(graph);
  const auto has_plain_constants = [&](const Node& node) {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId id) { return graph.is_constant(id) && !graph.type(id).encoding; });
  };
  std::vector<ScalableTensor> found;
  for (const Node& node : graph.nodes) {
    const bool is_norm = node.traits().is_norm;
    if (!(is_norm || weight_channel_axis(graph, node) == 0) || !has_plain_constants(node)) continue;
    ValueId value = node.outputs[0];
    const Node* next = uses.sole_reader(value);
    const bool is_gated = next != nullptr && !is_norm && next->applies(kMul) && next->inputs[0] != value &&
                          graph.type(next->outputs[0]).shape == graph.type(value).shape;
    if (is_gated || (next != nullptr && next->op == Op(Clamp{0}))) value = next->outputs[0];
    const bool is_conv = node.as<Conv>() != nullptr;
    const auto can_undo = [&](const Node* reader) {
      return weight_channel_axis(graph, *reader) == 0 && has_plain_constants(*reader) &&
             (reader->as<Conv>() != nullptr) == is_conv;
    };
    // A quantized tensor is skipped: its encoding would clip the scaled channels at other values.
    if (graph.type(node.outputs[0]).encoding || graph.type(value).encoding) continue;
    if (uses.is_output(value) || !std::ranges::all_of(uses.readers(value), can_undo)) continue;
    found.push_back({&node, value, is_conv ? 1 : graph.type(value).rank() - 1, uses.readers(value), is_gated});
  }
  return found;
}

Graph scale_channels(const Graph& graph, const ChannelScales& scales) {
  Graph scaled = graph;
  const auto copy_of = [&](const Node* node) -> Node& { return scaled.nodes[node - graph.nodes.data()]; };
  for (const ScalableTensor& tensor : find_scalable_tensors(graph)) {
    const auto found = scales.find(graph.values[tensor.producer->outputs[0]].name);
    if (found == scales.end() || std::ssize(found->second) != graph.type(tensor.value).shape[tensor.channel_axis])
      continue;
    const std::vector<float>& factors = found->second;
    Node& producer = copy_of(tensor.producer);
    for (size_t i = 1; i < producer.inputs.size(); ++i) {
      scale_operand(scaled, producer.inputs[i], [&](int64_t output, int64_t) { return factors[output]; });
    }
    Origin origin = *producer.origin;
    origin.channel_scales = factors;
    producer.origin = std::make_shared<Origin>(std::move(origin));

    for (const Node* reader : tensor.readers) {
      const Shape& shape = graph.type(reader->inputs[1]).shape;
      const int64_t outputs_per_group = shape[0] * shape[1] / std::ssize(factors);
      scale_operand(scaled, copy_of(reader).inputs[1], [&](int64_t output, int64_t input) {
        return 1 / factors[output / outputs_per_group * shape[1] + input];
      });
    }
  }
  return without_dead_code(scaled);
}

}  // namespace hexcast::passes
