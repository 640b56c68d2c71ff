#include "hexcast/onnx/cut.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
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

/// ONNX's checker wants a shape on each input and output, and few files declare those of inner tensors. This returns
/// the model's outputs with the shapes that hexcast can compute. If an input's size is open, that is only their ranks.
std::vector<ValueInfo> outputs_with_shapes(const Model& model, NodeNotes& blockers) {
  constexpr int64_t kTrialSize = 64;
  aten::Shapes trial;
  bool is_exact = true;
  for (const ValueInfo& input : inputs_of(model.graph)) {
    is_exact = is_exact && is_fixed(input);
    if (!input.shape) continue;
    Shape& shape = trial[input.name] = *input.shape;
    if (shape.size() > 1 && shape[0] < 0) shape[0] = 1;
    std::ranges::replace(shape, -1, kTrialSize);
  }
  std::vector<ValueInfo> outputs = model.graph.outputs;
  try {
    const aten::Model imported = import_leniently(model, trial, DynamicRounding::Dropped, blockers);
    const std::vector<std::string>& names = imported.signature.onnx_outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      ValueInfo& output = *std::ranges::find(outputs, names[i], &ValueInfo::name);
      const Shape& shape = imported.graph.type(imported.graph.outputs[i]).shape;
      if (is_exact || !output.shape) output = {output.name, output.type, is_exact ? shape : Shape(shape.size(), -1)};
    }
  } catch (const Error&) {
    // The part may be meant for ONNX Runtime, which takes more dtypes than hexcast.
    return outputs;
  }
  if (!is_exact) blockers.clear();
  return outputs;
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
  Model front = model;
  front.graph.outputs.clear();
  for (const std::string& name : inputs) {
    if (!used.contains(name)) fail("the outputs do not depend on {}, once the other inputs are given", name);
    front.graph.outputs.push_back(info_of(name));
  }
  NodeNotes blockers;
  if (!inputs.empty()) std::ranges::copy(outputs_with_shapes(front, blockers), std::back_inserter(part.inputs));
  for (const ValueInfo& input : inputs_of(part, shapes))
    *std::ranges::find(part.inputs, input.name, &ValueInfo::name) = input;

  blockers.clear();
  part.outputs = outputs_with_shapes(result, blockers);
  if (!blockers.empty()) {
    warn(format("hexcast cannot convert {} of this part, such as {}: {}", count_of(blockers.size(), "node"),
                blockers[0].place(), blockers[0].reason));
  }
  return result;
}

}  // namespace hexcast::onnx
