#include "hexcast/quant/transplant.h"

#include "hexcast/base/error.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::quant {
namespace {

using namespace ir;

bool is_plain_move(const Graph& graph, const Node& node) {
  return flow_of(node.op) == Flow::Moves && !graph.is_constant(node.inputs[0]);
}

bool needs_no_entry(const Graph& graph, const Node& node) {
  const auto lacks_data = [&](ValueId id) { return graph.is_constant(id) && graph.values[id].data->size() == 0; };
  return node.placement != Unit::Any && std::ranges::none_of(node.inputs, lacks_data);
}

bool is_cat_of_quantized_input(Var x) {
  if (x.made_by<Concat>() == nullptr) return false;
  const Var first = x.operand(0);
  return first.producer() == nullptr && !first.is_constant() && first.encoding();
}

/// Matmuls, convolutions and cats need their operands' exact encodings. For other nodes, any on the same grid will do.
Var suited(Var x, const Node& node, const std::optional<Encoding>& wanted) {
  // Several blocks may read one KV cache, and a conversion would copy all of it.
  if (is_cat_of_quantized_input(x)) return x;
  const bool is_close = x.encoding() && wanted && x.encoding()->grid == wanted->grid;
  return is_close && !node.is_matmul_or_conv() && flow_of(node.op) != Flow::Joins ? x : requantize(x, wanted);
}

Var quantized_node(const Node& node, const Vars& inputs, const QuantizedNodes::Entry& entry) {
  Builder& builder = inputs[0].builder();
  Vars operands;
  for (const Value& operand : entry.operands) {
    operands.push_back(operand.data ? builder.add_value(operand)
                                    : suited(inputs.at(operands.size()), node, operand.type.encoding));
  }
  builder.set_placement(entry.placement);
  const Var result = builder.add(node.op, operands);
  builder.set_encoding(result, entry.output);
  return result;
}

}  // namespace

QuantizedNodes QuantizedNodes::of(const Graph& quantized) {
  QuantizedNodes nodes;
  for (const Node& node : quantized.nodes) {
    if (is_plain_move(quantized, node) || node.as<Requantize>() != nullptr) continue;
    const Value& output = quantized.values[node.outputs[0]];
    Entry& entry = nodes.entries_[output.name] = {output.type.encoding, {}, node.placement};
    for (const ValueId id : node.inputs) entry.operands.push_back(quantized.values[id]);
  }
  return nodes;
}

const QuantizedNodes::Entry& QuantizedNodes::at(const std::string& name) const {
  if (!entries_.contains(name)) fail("the quantized model lacks the tensor {}", name);
  return entries_.at(name);
}

Graph QuantizedNodes::put_into(const Graph& graph, const std::map<size_t, Encoding>& outputs) const {
  const Uses uses(graph);
  Graph result = rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (node.as<Requantize>() != nullptr) return {};
    if (needs_no_entry(graph, node)) {
      for (Var& input : inputs) input = input.is_constant() ? input : requantize(input, std::nullopt);
      return inputs[0].builder().add_node(node.op, inputs);
    }
    if (is_plain_move(graph, node)) return {};
    if (node.as<Concat>() == nullptr || uses.producer(node.inputs[0]) != nullptr)
      return quantized_node(node, inputs, at(graph.values[node.outputs[0]].name));
    for (Var& input : inputs) input = requantize(input, inputs[0].encoding());
    const Var joined = inputs[0].builder().add(node.op, inputs);
    joined.builder().set_encoding(joined, inputs[0].encoding());
    return joined;
  });
  const Uses made(result);
  std::vector<Node> conversions;
  for (const auto& [position, encoding] : outputs) {
    ValueId& id = result.outputs.at(position);
    if (result.type(id).encoding == encoding) continue;
    conversions.push_back({Requantize{}, {id}, {result.values.size()}, made.producer(id)->origin});
    result.values.push_back({"", {DType::F32, result.type(id).shape, encoding}});
    id = conversions.back().outputs[0];
  }
  result.nodes.insert(result.nodes.end(), conversions.begin(), conversions.end());
  result = passes::merge_duplicates(result);
  verify(result);
  return result;
}

}  // namespace hexcast::quant
