#include "hexcast/compiler/round_trips.h"

#include "hexcast/compiler/operand_encodings.h"
#include "hexcast/compiler/quantized_ports.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

/// Returns the values of x in floats, if only moves and clamps lie between x and a quantize.
std::optional<Var> without_quantize(Var x) {
  if (x.producer() == nullptr || !x.encoding()) return std::nullopt;
  Vars operands = x.operands();
  if (x.made_by<Requantize>() != nullptr && !operands[0].encoding()) {
    const Encoding& encoding = *x.encoding();
    if (const Node* source = operands[0].producer()) x.builder().inherit_from(*source);
    if (range_of(x).magnitude() > kLargestHalf) x.builder().set_origin(x.producer()->origin, Unit::Cpu);
    const Var saturated = clamp(operands[0], encoding.lowest(), encoding.highest());
    // The rounding is skipped above 8 bits, which are finer than fp16,
    // and where fp16 cannot hold the scale's reciprocal.
    if (encoding.grid.bits() > 8 || encoding.scale() * kLargestHalf < 4) return saturated;
    return apply(kRound, saturated / encoding.scale()) * encoding.scale();
  }
  const bool passes_on = x.made_by<Clamp>() != nullptr || passes::is_rearrangement(x) || x.made_by<Slice>() != nullptr;
  const std::optional<Var> before =
      passes_on && operands[0].encoding() == x.encoding() ? without_quantize(operands[0]) : std::nullopt;
  return before ? std::optional(x.builder().add(x.producer()->op, {*before})) : std::nullopt;
}

}  // namespace

Graph without_round_trips(const Graph& graph, bool has_quantized_ports) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (has_quantized_ports && can_be_quantized_output(graph, uses, node.outputs[0])) return {};
    const bool dequantizes = node.as<Requantize>() != nullptr && !graph.type(node.outputs[0]).encoding;
    const std::optional<Var> floats = dequantizes ? without_quantize(inputs[0]) : std::nullopt;
    return floats ? *floats : Replacement();
  });
}

}  // namespace hexcast::compiler
