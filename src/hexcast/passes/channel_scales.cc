#include "hexcast/passes/channel_scales.h"

#include <set>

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

void scale_output(Graph& graph, Node& producer, const std::vector<float>& factors) {
  for (size_t i = 1; i < producer.inputs.size(); ++i)
    scale_operand(graph, producer.inputs[i], [&](int64_t output, int64_t) { return factors[output]; });
  Origin origin = *producer.origin;
  origin.channel_scales = factors;
  producer.origin = std::make_shared<Origin>(std::move(origin));
}

void undo_factors(Graph& graph, Node& reader, const std::vector<float>& factors) {
  const Shape shape = graph.type(reader.inputs[1]).shape;
  const int64_t outputs_per_group = shape[0] * shape[1] / std::ssize(factors);
  scale_operand(graph, reader.inputs[1], [&](int64_t output, int64_t input) {
    return 1 / factors[output / outputs_per_group * shape[1] + input];
  });
}

/// Whether the node works on each channel of an image by itself, with a result in proportion to its input.
bool resamples(const Graph& graph, const Node& node) {
  const Shape& x = graph.type(node.inputs[0]).shape;
  const Shape& y = graph.type(node.outputs[0]).shape;
  if (node.outputs.size() > 1 || x.size() < 2 || y.size() < 2 || x[0] != y[0] || x[1] != y[1]) return false;
  // After a global pool, a channel that is low on all samples may stand for a class that they lack.
  if (element_count(y, 2, std::ssize(y)) == 1) return false;
  if (const auto* pad = node.as<Pad>()) return pad->value == 0 && pad->before[1] == 0;
  return node.as<Reshape>() != nullptr || node.as<Reduce>() != nullptr || node.as<Pool>() != nullptr ||
         node.as<Resize>() != nullptr;
}

bool has_plain_constants(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return graph.is_constant(id) && !graph.type(id).encoding; });
}

bool is_plain_layer(const Graph& graph, const Node& node) {
  return weight_channel_axis(graph, node) == 0 && has_plain_constants(graph, node);
}

bool can_take_factors(const Graph& graph, const Node& node) {
  return is_plain_layer(graph, node) || (node.traits().is_norm && has_plain_constants(graph, node));
}

/// Follows the channels of one layer's output, forwards and backwards, to all tensors that must have the same factors.
class ChannelWalk {
 public:
  ChannelWalk(const Graph& graph, const Uses& uses, const Node& start)
      : graph_(graph), uses_(uses), start_(start), is_image_(start.as<Conv>() != nullptr), gate_(find_gate()) {
    for (std::vector pending = {start.outputs[0]}; !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (!values_.insert(id).second) continue;
      if (const Node* producer = uses.producer(id))
        std::ranges::copy(passed_on(*producer), std::back_inserter(pending));
      for (const Node* reader : uses.readers(id)) {
        if (std::ranges::count(passed_on(*reader), id) > 0) pending.push_back(reader->outputs[0]);
      }
    }
  }

  const std::set<ValueId>& values() const { return values_; }

  /// Returns nothing if a node could not take the factors, or could not undo them.
  std::optional<ScalableChannels> channels() const {
    ScalableChannels found = {.count = graph_.type(start_.outputs[0]).shape[axis_of(start_.outputs[0])],
                              .is_gated = gate_ != nullptr};
    for (const ValueId id : values_) {
      const Node* producer = uses_.producer(id);
      // The encoding of a quantized tensor would clip the scaled channels at other values.
      if (producer == nullptr || graph_.type(id).encoding || uses_.is_output(id)) return std::nullopt;
      if (passed_on(*producer).empty()) {
        if (!can_take_factors(graph_, *producer) || !has_channels_of(*producer, id)) return std::nullopt;
        found.producers.push_back(producer);
      }
      const Node* next = uses_.sole_reader(id);
      if (next != nullptr && (next == gate_ || next->op == Op(Clamp{0})) && !passed_on(*next).empty()) continue;

      ScalableTensor tensor = {id, axis_of(id), {}};
      for (const Node* reader : uses_.readers(id)) {
        if (std::ranges::count(passed_on(*reader), id) > 0) continue;
        if (!is_plain_layer(graph_, *reader) || !has_channels_of(*reader, id)) return std::nullopt;
        tensor.readers.push_back(reader);
      }
      found.tensors.push_back(std::move(tensor));
    }
    std::ranges::sort(found.producers);
    std::ranges::sort(found.tensors, {}, [&](const ScalableTensor& tensor) { return uses_.producer(tensor.value); });
    return found;
  }

 private:
  /// Returns the product of a gated MLP, if the first layer's output is its second operand.
  const Node* find_gate() const {
    const ValueId id = start_.outputs[0];
    const Node* next = uses_.sole_reader(id);
    const bool is_gate = next != nullptr && !start_.traits().is_norm && next->applies(kMul) && next->inputs[0] != id &&
                         graph_.type(next->outputs[0]).shape == graph_.type(id).shape;
    return is_gate ? next : nullptr;
  }

  /// Returns the inputs whose factors, if they are the same, also scale the node's result.
  std::vector<ValueId> passed_on(const Node& node) const {
    if (gate_ != nullptr) return &node == gate_ ? std::vector{node.inputs[1]} : std::vector<ValueId>();
    const auto has_shape_of_result = [&](ValueId id) {
      return graph_.type(id).shape == graph_.type(node.outputs[0]).shape;
    };
    if ((node.applies(kAdd) || node.applies(kSub)) && std::ranges::all_of(node.inputs, has_shape_of_result))
      return node.inputs;
    const bool is_leaky_relu =
        node.applies(kPrelu) && graph_.is_constant(node.inputs[1]) && has_shape_of_result(node.inputs[0]);
    if (node.op == Op(Clamp{0}) || is_leaky_relu || (is_image_ && resamples(graph_, node))) return {node.inputs[0]};
    return {};
  }

  int64_t axis_of(ValueId id) const { return is_image_ ? 1 : graph_.type(id).rank() - 1; }

  /// Whether the layer's own channels, in its input or its output `id`, are those of this walk.
  bool has_channels_of(const Node& layer, ValueId id) const {
    return layer.as<Conv>() != nullptr ? is_image_ : axis_of(id) == graph_.type(id).rank() - 1;
  }

  const Graph& graph_;
  const Uses& uses_;
  const Node& start_;
  bool is_image_;
  const Node* gate_;
  std::set<ValueId> values_;
};

}  // namespace

std::vector<ScalableChannels> find_scalable_channels(const Graph& graph) {
  const Uses uses(graph);
  std::set<ValueId> met;
  std::vector<ScalableChannels> found;
  for (const Node& node : graph.nodes) {
    if (!can_take_factors(graph, node) || met.contains(node.outputs[0])) continue;
    const ChannelWalk walk(graph, uses, node);
    met.insert(walk.values().begin(), walk.values().end());
    if (std::optional<ScalableChannels> channels = walk.channels()) found.push_back(std::move(*channels));
  }
  return found;
}

Graph scale_channels(const Graph& graph, const ChannelScales& scales) {
  Graph scaled = graph;
  const auto copy_of = [&](const Node* node) -> Node& { return scaled.nodes[node - graph.nodes.data()]; };
  for (const ScalableChannels& channels : find_scalable_channels(graph)) {
    const auto found = scales.find(graph.values[channels.id()].name);
    if (found == scales.end() || std::ssize(found->second) != channels.count) continue;
    for (const Node* producer : channels.producers) scale_output(scaled, copy_of(producer), found->second);
    for (const ScalableTensor& tensor : channels.tensors) {
      for (const Node* reader : tensor.readers) undo_factors(scaled, copy_of(reader), found->second);
    }
  }
  return without_dead_code(scaled);
}

}  // namespace hexcast::passes
