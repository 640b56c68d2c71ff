#include "hexcast/onnx/cut.h"

#include "hexcast/onnx/import.h"
#include "hexcast/onnx/order.h"
#include "hexcast/onnx/tensor_types.h"

namespace hexcast::onnx {
namespace {

void require_tensors(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<std::string> known = names_of(graph.inputs);
  for (const Constant& constant : graph.initializers) known.push_back(constant.name);
  for (const Node& node : graph.nodes) std::ranges::copy(node.outputs, std::back_inserter(known));
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) fail("the tensor {} is named twice", name);
    if (!name.empty() && std::ranges::count(known, name) > 0) continue;
    const auto node = std::ranges::find(graph.nodes, name, &Node::name);
    if (node != graph.nodes.end()) fail("{} is a node; name a tensor, such as {}", name, join(node->outputs, " or "));
    fail("has no tensor named {}{}", name, suggestion(name, known));
  }
}

std::set<std::string> names_used_by(const Graph& graph) {
  std::set<std::string> used;
  for (const Node& node : graph.nodes) std::ranges::copy(names_read_by(node), std::inserter(used, used.end()));
  for (const ValueInfo& output : graph.outputs) used.insert(output.name);
  return used;
}

}  // namespace

Model cut_model(const Model& model, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                const aten::Shapes& shapes) {
  const Graph& whole = model.graph;
  require_tensors(whole, inputs);
  require_tensors(whole, outputs);
  const std::map<std::string, ValueInfo> types = infer_types(model);
  const auto info_of = [&](const std::string& name) {
    if (!types.contains(name)) fail("the type of {} is unknown; run onnx.shape_inference on the model first", name);
    return types.at(name);
  };

  Model result = model;
  Graph& part = result.graph;
  const std::set<std::string> given(inputs.begin(), inputs.end());
  if (!outputs.empty()) part.outputs.clear();
  std::ranges::transform(outputs, std::back_inserter(part.outputs), info_of);
  part.nodes.clear();
  for (const Node* node : needed_nodes(whole, names_of(part.outputs), given)) {
    // A node with several outputs may still be needed for another one.
    for (std::string& name : part.nodes.emplace_back(*node).outputs) {
      if (given.contains(name)) name += "_replaced";
    }
  }

  const std::set<std::string> used = names_used_by(part);
  const auto is_dropped = [&](const auto& value) { return !used.contains(value.name) || given.contains(value.name); };
  std::erase_if(part.initializers, is_dropped);
  std::erase_if(part.inputs, is_dropped);
  std::erase_if(part.value_info, is_dropped);
  for (const std::string& name : inputs) {
    if (!used.contains(name)) fail("the outputs do not depend on {}, once the other inputs are given", name);
    part.inputs.push_back(info_of(name));
  }
  const aten::Shapes fixed = resolve_shapes(part, shapes);
  for (ValueInfo& input : part.inputs) {
    if (fixed.contains(input.name)) input = {input.name, input.type, fixed.at(input.name)};
  }
  return result;
}

}  // namespace hexcast::onnx
