#include "hexcast/passes/output_parts.h"

#include <map>
#include <set>

namespace hexcast::passes {
namespace {

using namespace ir;

bool only_rearranges(const Node& node) {
  return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr || node.as<Slice>() != nullptr ||
         node.as<Requantize>() != nullptr;
}

bool ends_in_cat(const Uses& uses, ValueId id) {
  const Node* node = uses.producer(id);
  while (node != nullptr && only_rearranges(*node)) node = uses.producer(node->inputs[0]);
  return node != nullptr && node->as<Concat>() != nullptr;
}

}  // namespace

JoinedOutput find_joined_output(const Graph& graph, const Uses& uses, ValueId output) {
  if (graph.type(output).dtype != DType::F32 || !ends_in_cat(uses, output)) return {};
  JoinedOutput joined;
  std::set<ValueId> seen;
  for (std::vector<ValueId> open = {output}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (!seen.insert(id).second) continue;
    if (!ends_in_cat(uses, id)) {
      joined.parts.push_back(id);
      continue;
    }
    joined.nodes.push_back(uses.producer(id));
    open.insert(open.end(), uses.producer(id)->inputs.rbegin(), uses.producer(id)->inputs.rend());
  }
  std::ranges::sort(joined.nodes);
  return joined;
}

Tensors label_output_parts(const Graph& graph) {
  const Uses uses(graph);
  Tensors labels(graph.user_output_count());
  for (size_t output = 0; output < labels.size(); ++output) {
    const JoinedOutput joined = find_joined_output(graph, uses, graph.outputs[output]);
    std::map<ValueId, Tensor> values;
    for (size_t i = 0; i < joined.parts.size(); ++i) {
      values[joined.parts[i]] = Tensor::full(DType::F32, graph.type(joined.parts[i]).shape, static_cast<double>(i));
    }
    for (const Node* node : joined.nodes) {
      Tensors inputs;
      for (const ValueId id : node->inputs) inputs.push_back(values.at(id));
      Tensors results = {Tensor(DType::F32, graph.type(node->outputs[0]).shape)};
      evaluate(node->op, inputs, results);
      values[node->outputs[0]] = results[0];
    }
    if (!joined.parts.empty()) labels[output] = values.at(graph.outputs[output]).to(DType::I32);
  }
  return labels;
}

}  // namespace hexcast::passes
