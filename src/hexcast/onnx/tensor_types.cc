#include "hexcast/onnx/tensor_types.h"

#include "hexcast/base/text.h"
#include "hexcast/onnx/order.h"

namespace hexcast::onnx {
namespace {

using enum ElementType;
using Types = std::map<std::string, ValueInfo>;

/// The type that the node's attributes name, or else Undefined.
ElementType type_in_attributes(const Node& node) {
  for (const Attribute& each : node.attributes) {
    const bool names_type = each.name == "to" || each.name == "dtype" || each.name == "output_dtype";
    if (names_type && each.kind == Attribute::Kind::Int) return static_cast<ElementType>(each.integers.at(0));
    if (each.name == "value" && each.kind == Attribute::Kind::Tensor) return each.tensor.type;
    if (each.name.starts_with("value_")) return each.name.starts_with("value_int") ? Int64 : Float;
  }
  return Undefined;
}

/// Most ops give the type of their first input.
ElementType type_of_output(const Node& node, size_t output, const Types& known) {
  const auto is_one_of = [&](std::string_view names) {
    return std::ranges::count(split(names, ' '), node.op_type) > 0;
  };
  const auto of_input = [&](size_t position) {
    const auto found = position < node.inputs.size() ? known.find(node.inputs[position]) : known.end();
    return found != known.end() ? found->second.type : Undefined;
  };
  if (const ElementType named = type_in_attributes(node); named != Undefined) return named;
  if (is_one_of("Shape Size NonZero ArgMax ArgMin NonMaxSuppression")) return Int64;
  if (is_one_of("Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf")) return Bool;
  if (is_one_of("MatMulInteger ConvInteger")) return Int32;
  if (is_one_of("ConstantOfShape RandomNormal RandomUniform")) return Float;
  if (is_one_of("Where CastLike DequantizeLinear")) return of_input(1);
  if (is_one_of("OneHot EmbedLayerNormalization") && output == 0) return of_input(2);
  if (is_one_of("QuantizeLinear")) return node.inputs.size() > 2 ? of_input(2) : Uint8;
  if (is_one_of("TopK MaxPool") && output == 1) return Int64;
  if (is_one_of("If Loop Scan Optional SplitToSequence DynamicQuantizeLinear MatMulIntegerToFloat QAttention QGemm") ||
      node.op_type.starts_with("Sequence") || (!node.domain.empty() && node.domain != kMicrosoftDomain))
    return Undefined;
  return output == 0 || is_one_of("Split LSTM GRU RNN") ? of_input(0) : Undefined;
}

}  // namespace

Types infer_types(const Model& model) {
  const Graph& graph = model.graph;
  Types known;
  for (const std::vector<ValueInfo>* declared : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (const ValueInfo& info : *declared) {
      if (info.type != Undefined) known.emplace(info.name, info);
    }
  }
  for (const Constant& constant : graph.initializers)
    known.emplace(constant.name, ValueInfo{constant.name, constant.type, constant.shape});
  std::vector<std::string> all;
  for (const Node& node : graph.nodes) std::ranges::copy(node.outputs, std::back_inserter(all));
  for (const Node* node : needed_nodes(graph, all)) {
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      const ElementType type = type_of_output(*node, i, known);
      if (type != Undefined) known.emplace(node->outputs[i], ValueInfo{node->outputs[i], type});
    }
  }
  return known;
}

}  // namespace hexcast::onnx
