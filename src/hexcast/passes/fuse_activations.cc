// People spell GELU in a dozen ways, so a stretch of elementwise ops is recognized by its values, not by its form.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

constexpr int kDeepestFormula = 10;

/// The value of `y` where `source` has the value `x`; empty unless `y` is a smooth formula of it and of numbers.
std::optional<double> value_at(Var y, Var source, double x, int depth = kDeepestFormula) {
  if (y == source) return x;
  if (y.is_constant()) return y.scalar();
  if (depth == 0 || y.producer() == nullptr || y.encoding() || y.dtype() != DType::F32) return std::nullopt;
  const auto operand = [&](size_t index) { return value_at(y.operand(index), source, x, depth - 1); };
  if (y.is_made_by(kErf) || y.is_made_by(kTanh) || y.is_made_by(kSigmoid)) {
    const std::optional<double> a = operand(0);
    return a ? std::optional(y.made_by<Unary>()->function->apply(*a)) : std::nullopt;
  }
  if (const auto* clamp = y.made_by<Clamp>()) {
    const std::optional<double> a = operand(0);
    return a ? std::optional(std::min(std::max(*a, clamp->min), clamp->max)) : std::nullopt;
  }
  if (!y.is_made_by(kAdd) && !y.is_made_by(kSub) && !y.is_made_by(kMul) && !y.is_made_by(kDiv)) return std::nullopt;
  const std::optional<double> a = operand(0);
  const std::optional<double> b = a ? operand(1) : std::nullopt;
  return b ? std::optional(y.made_by<Binary>()->function->on_reals(*a, *b)) : std::nullopt;
}

bool computes(Var y, Var source, const UnaryFunction& function) {
  // Loose enough for a constant written with six digits, and far below the gap between the two GELUs.
  constexpr double kTolerance = 4e-6;
  const auto agrees = [&](double x) {
    const std::optional<double> value = value_at(y, source, x);
    return value && std::abs(*value - function.apply(x)) <= kTolerance * std::max(1.0, std::abs(function.apply(x)));
  };
  double magnitude = 1e30;
  while (magnitude > 1e-3) {
    if (!agrees(magnitude) || !agrees(-magnitude)) return false;
    magnitude /= magnitude > 100 ? 10 : 1.05;
  }
  return true;
}

/// Tries `candidate`, and what it is made from, as the argument.
std::optional<Var> recognize(Var y, Var candidate, int depth) {
  if (candidate.is_constant() || candidate.shape() != y.shape() || candidate.dtype() != DType::F32) return std::nullopt;
  for (const UnaryFunction* function : {&kGelu, &kGeluTanh, &kHardSwish, &kHardSigmoid}) {
    if (computes(y, candidate, *function)) return apply(*function, candidate);
  }
  if (depth == 0 || candidate.producer() == nullptr || !is_elementwise(candidate.producer()->op)) return std::nullopt;
  for (const Var operand : candidate.operands()) {
    if (const std::optional<Var> found = recognize(y, operand, depth - 1)) return found;
  }
  return std::nullopt;
}

}  // namespace

Graph fuse_activations(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (!node.applies(kMul) && !node.applies(kDiv)) return {};
    constexpr int kFarthestArgument = 4;
    const Var y = inputs[0].builder().add(node.op, inputs);
    return recognize(y, y, kFarthestArgument).value_or(y);
  });
}

}  // namespace hexcast::passes
