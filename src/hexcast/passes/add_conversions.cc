// The NPU supports the encodings that other quantizers choose, but computes some ops wrongly with them.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Returns the value at which `x` got its encoding, before any moves and clamps.
Var first_encoded(Var x) {
  const auto passes_on = [&] { return x.made_by<Clamp>() != nullptr || flow_of(x.producer()->op) == Flow::Moves; };
  while (x.producer() != nullptr && passes_on() && x.operand(0).encoding() == x.encoding()) x = x.operand(0);
  return x;
}

/// Whether the value has only one reader, as has each value that it was moved or clamped from.
bool has_one_path(const Uses& uses, ValueId id) {
  for (; uses.sole_reader(id) != nullptr; id = uses.producer(id)->inputs[0]) {
    const Node* producer = uses.producer(id);
    if (producer == nullptr || (producer->as<Clamp>() == nullptr && flow_of(producer->op) != Flow::Moves)) return true;
  }
  return false;
}

/// Requantizes a matmul's 16-bit second operand, from another tool, whose grid goes higher than the NPU can multiply.
Replacement limit_factor(const Node& node, Vars inputs) {
  const std::optional<Encoding>& factor = inputs[1].encoding();
  if (inputs[1].is_constant() || !factor || factor->grid.storage != DType::I16 || factor->zero_point() != 0 ||
      factor->grid.max <= kLargestSecondOperand16) {
    return {};
  }
  inputs[1] = requantize(inputs[1], fit_symmetric(factor->highest(), kUnsigned16, kLargestSecondOperand16));
  return inputs[0].builder().add_node(node.op, inputs);
}

/// Qualcomm's compiler lets a quantize, or an elementwise op with one reader, write straight into the encoding of the
/// cat or conversion that follows. The op then does not saturate to its own encoding, which may stand for a ReLU, so
/// this function adds an explicit clamp.
Var keep_saturation(Var x, const Encoding& next, bool has_one_reader) {
  if (x.is_constant() || !x.encoding() || x.encoding() == next || x.encoding()->grid.bits() != next.grid.bits())
    return x;
  const auto holds = [](const Encoding& a, const Encoding& b) {
    return b.lowest() >= a.lowest() - a.scale() && b.highest() <= a.highest() + a.scale();
  };
  if (holds(*x.encoding(), next)) return x;
  const Var source = first_encoded(x);
  const bool is_quantize = source.made_by<Requantize>() != nullptr && !source.operand(0).encoding();
  const bool is_elementwise = source.made_by<Binary>() != nullptr || source.made_by<Unary>() != nullptr;
  if (!is_quantize && !(has_one_reader && is_elementwise)) return x;
  const Var limited = clamp(requantize(x, next), x.encoding()->lowest(), x.encoding()->highest());
  x.builder().set_encoding(limited, next);
  return limited;
}

}  // namespace

Graph add_conversions(const Graph& graph, Workarounds workarounds) {
  if (!graph.is_quantized()) return graph;
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<Encoding>& output = graph.type(node.outputs[0]).encoding;
    if (!output || output->axis) return {};
    if (node.as<MatMul>() != nullptr && workarounds.avoid(Fault::kLargeFactor)) return limit_factor(node, inputs);
    if (node.as<Concat>() == nullptr && node.as<Requantize>() == nullptr) return {};
    if (!workarounds.avoid(Fault::kSkippedSaturation)) return {};
    Vars parts = inputs;
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = keep_saturation(parts[i], *output, has_one_path(uses, node.inputs[i]));
    if (parts == inputs) return {};
    return node.as<Concat>() != nullptr ? inputs[0].builder().add(node.op, parts) : parts[0];
  });
}

}  // namespace hexcast::passes
