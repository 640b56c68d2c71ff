#include "hexcast/ir/reference.h"

#include <unordered_map>

namespace hexcast::ir {
namespace {

Tensor rounded(const Tensor& reals, const std::optional<Encoding>& encoding) {
  return encoding ? dequantize(quantize(reals, *encoding), *encoding) : reals;
}

/// `known` caches the values that have been evaluated already.
Tensor evaluate_constant(Var var, std::unordered_map<ValueId, Tensor>& known) {
  if (known.contains(var.id())) return known.at(var.id());
  if (var.is_constant()) return known[var.id()] = var.value().reals();
  const Node* node = var.producer();
  Tensors inputs;
  for (const Var operand : var.operands()) inputs.push_back(evaluate_constant(operand, known));
  Tensors outputs;
  for (const ValueId id : node->outputs)
    outputs.emplace_back(Var(var.builder(), id).dtype(), Var(var.builder(), id).shape());
  evaluate(node->op, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    known.emplace(node->outputs[i], rounded(outputs[i], Var(var.builder(), node->outputs[i]).encoding()));
  }
  return known.at(var.id());
}

}  // namespace

std::optional<Tensor> try_evaluate(Var var) {
  if (var.depends_on_input()) return std::nullopt;
  std::unordered_map<ValueId, Tensor> known;
  return evaluate_constant(var, known);
}

Tensors run_reference(const Graph& graph, const Tensors& inputs) {
  Tensors values(graph.values.size());
  const auto store = [&](ValueId id, const Tensor& reals) { values[id] = rounded(reals, graph.type(id).encoding); };
  const auto load = [&](const std::vector<ValueId>& ids) {
    Tensors tensors;
    for (const ValueId id : ids) tensors.push_back(graph.is_constant(id) ? graph.values[id].reals() : values[id]);
    return tensors;
  };

  for (size_t i = 0; i < graph.inputs.size(); ++i) store(graph.inputs[i], inputs.at(i));
  for (const Node& node : graph.nodes) {
    Tensors outputs;
    for (const Type& type : graph.types(node.outputs)) outputs.emplace_back(type.dtype, type.shape);
    evaluate(node.op, load(node.inputs), outputs);
    for (size_t i = 0; i < outputs.size(); ++i) store(node.outputs[i], outputs[i]);
  }
  return load(graph.outputs);
}

}  // namespace hexcast::ir
