#include "hexcast/passes/masks.h"

#include <ranges>

namespace hexcast::passes {
namespace {

using namespace ir;

bool holds_mask(const Value& constant) {
  if (constant.type.dtype != DType::F32) return false;
  const Tensor reals = constant.reals();
  return std::ranges::any_of(reals.values<float>(), [](float value) { return value < Masks::kThreshold; });
}

}  // namespace

bool carries_masks(const Node& node) {
  return flow_of(node.op) != Flow::Computes || node.as<Clamp>() != nullptr || node.as<Requantize>() != nullptr ||
         node.applies(kAdd) || node.applies(kSub) || node.applies(kMul) || node.applies(kDiv) || node.applies(kMax) ||
         node.applies(kMin);
}

Masks find_masks(const Graph& graph) {
  Masks masks = {std::vector<bool>(graph.values.size()), std::vector<bool>(graph.values.size())};
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_softmax = node.as<Softmax>() != nullptr && !node.as<Softmax>()->log;
    if (!is_softmax && !(carries_masks(node) && masks.feeds_softmax[node.outputs[0]])) continue;
    for (const ValueId id : node.inputs) masks.feeds_softmax[id] = graph.type(id).dtype == DType::F32;
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    masks.may_be_masked[id] = masks.feeds_softmax[id] && graph.is_constant(id) && holds_mask(graph.values[id]);
  }
  for (const Node& node : graph.nodes) {
    if (!masks.feeds_softmax[node.outputs[0]] || !carries_masks(node)) continue;
    const bool pads_with_mask = node.as<Pad>() != nullptr && node.as<Pad>()->value < Masks::kThreshold;
    masks.may_be_masked[node.outputs[0]] =
        pads_with_mask || std::ranges::any_of(node.inputs, [&](ValueId id) { return masks.may_be_masked[id]; });
  }
  return masks;
}

bool tests_input_for_mask(const Graph& graph, const Node& node) {
  if (!node.applies(kEqual) || std::ranges::count(graph.inputs, node.inputs[0]) == 0) return false;
  const Value& number = graph.values[node.inputs[1]];
  return number.data && number.data->size() == 1 && number.data->to_vector<double>().front() == -kInfinity;
}

bool tests_for_special_values(const Graph& graph, const Node& node, float limit) {
  const auto* op = node.as<Binary>();
  if (op == nullptr || !op->function->gives_bool || graph.type(node.inputs[0]).dtype != DType::F32) return false;
  const auto holds_special_value = [&](ValueId id) {
    if (!graph.is_constant(id) || graph.type(id).encoding) return false;
    return std::ranges::any_of(graph.values[id].data->values<float>(),
                               [&](float value) { return !(std::abs(value) < limit); });
  };
  return node.inputs[0] == node.inputs[1] || std::ranges::any_of(node.inputs, holds_special_value);
}

}  // namespace hexcast::passes
