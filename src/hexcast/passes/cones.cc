#include "hexcast/passes/cones.h"

namespace hexcast::passes {

using namespace ir;

NodeSet cone_of(const Uses& uses, ValueId id, const std::function<bool(ValueId)>& includes) {
  NodeSet cone;
  for (std::vector<ValueId> open = {id}; !open.empty();) {
    const ValueId next = open.back();
    open.pop_back();
    const Node* producer = uses.producer(next);
    if (producer == nullptr || !includes(next) || !cone.insert(producer).second) continue;
    open.insert(open.end(), producer->inputs.begin(), producer->inputs.end());
  }
  return cone;
}

ValueId unmoved(const Uses& uses, ValueId id) {
  const Node* node = uses.producer(id);
  const bool keeps_all = node != nullptr && (node->as<Reshape>() != nullptr || node->as<Transpose>() != nullptr ||
                                             node->as<Tile>() != nullptr);
  return keeps_all ? unmoved(uses, node->inputs[0]) : id;
}

std::vector<int> count_layers_before(const Graph& graph) {
  std::vector<int> counts(graph.values.size());
  for (const Node& node : graph.nodes) {
    int most = 0;
    for (const ValueId id : node.inputs) most = std::max(most, counts[id]);
    for (const ValueId id : node.outputs) counts[id] = most + (weight_channel_axis(graph, node) ? 1 : 0);
  }
  return counts;
}

}  // namespace hexcast::passes
