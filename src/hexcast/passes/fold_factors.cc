// A quantized tensor times a positive constant has the same integers at another scale. So the layer that computes the
// tensor can apply the factor too, with the same integer weights.

#include <cmath>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

Encoding times(Encoding encoding, double factor) {
  for (float& scale : encoding.scales) scale = static_cast<float>(scale * factor);
  return encoding;
}

/// Whether a value leads back to a layer with quantized weights, and no value on the way has another reader.
bool can_take_factor(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* source = uses.sole_reader(id) != nullptr ? private_source(graph, uses, id) : nullptr;
  if (source == nullptr || !source->is_matmul_or_conv() || source->placement != Unit::Any) return false;
  if (!std::ranges::all_of(graph.types(source->inputs), [](const Type& type) { return type.encoding.has_value(); }))
    return false;
  if (weight_channel_axis(graph, *source)) return graph.is_constant(source->inputs.back());
  return source->inputs.size() == 2 && can_take_factor(graph, uses, source->inputs[0]);
}

Var with_factor(Var x, double factor, const Encoding& encoding) {
  Vars operands = x.operands();
  if (!x.producer()->is_matmul_or_conv()) {
    operands[0] = with_factor(operands[0], factor, encoding);
  } else if (!operands[1].is_constant()) {
    operands[0] = with_factor(operands[0], factor, times(*operands[0].encoding(), factor));
  } else {
    for (size_t i = 1; i < operands.size(); ++i) {
      Value constant = operands[i].value();
      constant.type.encoding = times(*constant.type.encoding, factor);
      operands[i] = x.builder().add_value(constant);
    }
  }
  const Var result = repeat_with(x, operands);
  x.builder().set_encoding(result, encoding);
  return result;
}

/// Whether dropping the first encoding loses only its rounding, and none of its clipping.
bool clips_no_less(const Encoding& first, const Encoding& second) {
  const double slack = first.scale() + second.scale();
  return first.grid == second.grid && second.lowest() >= first.lowest() - slack &&
         second.highest() <= first.highest() + slack;
}

/// Folds attention's factor into the float layer that makes its queries. A smaller one could make weights subnormal.
Replacement in_float_weights(const Graph& graph, const Uses& uses, ValueId id, Var x, double factor) {
  constexpr double kLeastFactor = 1.0 / 16;
  const Node* source = uses.sole_reader(id) != nullptr ? private_source(graph, uses, id) : nullptr;
  if (factor < kLeastFactor || factor > 1 || source == nullptr || !is_linear_layer(graph, *source) ||
      !graph.is_constant(source->inputs.back()) || graph.is_quantized() || source->placement != Unit::Any)
    return {};
  const std::function<Var(Var)> scaled = [&](Var y) {
    Vars operands = y.operands();
    if (y.made_by<MatMul>() == nullptr) operands[0] = scaled(operands[0]);
    for (Var& constant : std::span(operands).subspan(1)) constant = constant * factor;
    return repeat_with(y, operands);
  };
  return scaled(x);
}

}  // namespace

Graph fold_factors(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (!node.applies(kMul) && !node.applies(kDiv)) return {};
    const size_t side = node.applies(kMul) && inputs[0].scalar() ? 1 : 0;
    const Var x = inputs[side];
    const double number = inputs[1 - side].scalar().value_or(0);
    const double factor = node.applies(kMul) ? number : 1 / number;
    const std::optional<Encoding>& wanted = graph.type(node.outputs[0]).encoding;
    if (!wanted && factor > 0) return in_float_weights(graph, uses, node.inputs[side], x, factor);
    if (!(factor > 0) || !std::isfinite(factor) || !wanted || !x.encoding() ||
        !clips_no_less(times(*x.encoding(), factor), *wanted) || !can_take_factor(graph, uses, node.inputs[side])) {
      return {};
    }
    return with_factor(x, factor, *wanted);
  });
}

}  // namespace hexcast::passes
