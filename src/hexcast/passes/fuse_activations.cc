// People spell GELU in a dozen ways, so a stretch of elementwise ops is recognized by its values, not by its form.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/fusion.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

constexpr int kDeepestFormula = 10;

bool is_arithmetic(Var y) {
  return y.is_made_by(kAdd) || y.is_made_by(kSub) || y.is_made_by(kMul) ||
         (y.is_made_by(kDiv) && y.operand(1).is_constant());
}

/// Whether `y` is made from `source` and numbers by sums and products, around at most one gate: an erf, a tanh, a
/// sigmoid, or clamps in a row. A second gate, or a pole, could make a spike that lies between the probed values.
bool is_gated_polynomial(Var y, Var source, const Node& last, std::optional<Var>& gate, int depth = kDeepestFormula) {
  if (y == source || y.scalar()) return true;
  if (depth == 0 || !can_fuse(y, last)) return false;
  const auto is_such = [&](Var operand) { return is_gated_polynomial(operand, source, last, gate, depth - 1); };
  if (is_arithmetic(y)) return std::ranges::all_of(y.operands(), is_such);
  if (gate) return y == *gate;
  gate = y;
  if (y.made_by<Clamp>() == nullptr)
    return (y.is_made_by(kErf) || y.is_made_by(kTanh) || y.is_made_by(kSigmoid)) && is_such(y.operand(0));
  while (y != source && y.made_by<Clamp>() != nullptr && can_fuse(y, last)) y = y.operand(0);
  return is_such(y);
}

/// Evaluates the gated polynomial `y` at the point where `source` has the value `x`.
double value_at(Var y, Var source, double x) {
  if (y == source) return x;
  if (const std::optional<double> number = y.scalar()) return *number;
  const double first = value_at(y.operand(0), source, x);
  if (const auto* op = y.made_by<Unary>()) return op->function->apply(first);
  if (const auto* op = y.made_by<Clamp>()) return std::min(std::max(first, op->min), op->max);
  return y.made_by<Binary>()->function->on_reals(first, value_at(y.operand(1), source, x));
}

bool computes(Var y, Var source, const UnaryFunction& function) {
  // Loose enough for a constant written with six digits, and far below the gap between the two GELUs.
  constexpr double kTolerance = 4e-6;
  const auto agrees = [&](double x) {
    const double wanted = function.apply(x);
    // The tolerance shrinks with a small argument, whose results a later layer may well amplify.
    const double size = std::max(std::abs(wanted), std::min(std::abs(x), 1.0));
    return std::abs(value_at(y, source, x) - wanted) <= kTolerance * size;
  };
  double magnitude = std::numeric_limits<float>::max();
  while (magnitude > 1e-6) {
    if (!agrees(magnitude) || !agrees(-magnitude)) return false;
    magnitude /= magnitude > 1000 || magnitude < 0.01 ? 10 : 1.05;
  }
  return agrees(0);
}

/// Tries `candidate`, and then the values that it is computed from, as the argument of the activation function.
std::optional<Var> recognize(Var y, Var candidate, const Node& last, int depth) {
  if (candidate.is_constant() || candidate.shape() != y.shape() || candidate.dtype() != DType::F32) return std::nullopt;
  if (std::optional<Var> gate; is_gated_polynomial(y, candidate, last, gate)) {
    for (const UnaryFunction* function : {&kGelu, &kGeluTanh, &kHardSwish, &kHardSigmoid}) {
      if (computes(y, candidate, *function)) return apply(*function, candidate);
    }
  }
  if (depth == 0 || candidate.producer() == nullptr || !is_elementwise(candidate.producer()->op)) return std::nullopt;
  for (const Var operand : candidate.operands()) {
    if (const std::optional<Var> found = recognize(y, operand, last, depth - 1)) return found;
  }
  return std::nullopt;
}

}  // namespace

Graph fuse_activations(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (!node.applies(kMul) && !node.applies(kDiv)) return {};
    constexpr int kFarthestArgument = 4;
    const Var y = inputs[0].builder().add(node.op, inputs);
    return recognize(y, y, node, kFarthestArgument).value_or(y);
  });
}

}  // namespace hexcast::passes
