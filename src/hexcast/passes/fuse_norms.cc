// Squares overflow in fp16 from 256 on, and quantize badly. The NPU's own norm ops compute them at a higher precision.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/fusion.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// x / sqrt(factor * mean(x²) + epsilon)
struct Norm {
  Ints axes;
  double factor = 1;
  double epsilon = 0;
};

/// Splits a constant number off an addition, a multiplication or a division.
std::optional<double> peel(Var& x, const BinaryFunction& function, const Node& last) {
  if (!x.is_made_by(function) || !can_fuse(x, last)) return std::nullopt;
  const bool commutes = &function != &kDiv;
  const size_t side = commutes && x.operand(0).scalar() ? 0 : 1;
  const std::optional<double> number = x.operand(side).scalar();
  if (number) x = x.operand(1 - side);
  return number;
}

/// Matches `factor * mean(x²) + epsilon`.
std::optional<Norm> match_mean_square(Var under_root, Var x, const Node& last) {
  Norm norm;
  norm.epsilon = peel(under_root, kAdd, last).value_or(0);
  norm.factor /= peel(under_root, kDiv, last).value_or(1);
  norm.factor *= peel(under_root, kMul, last).value_or(1);
  norm.factor /= peel(under_root, kDiv, last).value_or(1);
  const auto* mean = under_root.made_by<Reduce>();
  if (mean == nullptr || !can_fuse(under_root, last)) return std::nullopt;
  if (mean->kind != Reduce::Kind::Mean && mean->kind != Reduce::Kind::Sum) return std::nullopt;
  const Var square = under_root.operand(0);
  if (!square.is_made_by(kMul) || square.operands() != Vars{x, x} || !can_fuse(square, last)) return std::nullopt;
  norm.axes = mean->axes;
  if (mean->kind == Reduce::Kind::Sum)
    norm.factor *= static_cast<double>(element_count(permuted(x.shape(), norm.axes)));
  const bool is_finite = std::isfinite(norm.factor) && std::isfinite(static_cast<float>(norm.epsilon / norm.factor));
  return is_finite && norm.factor > 0 && norm.epsilon >= 0 ? std::optional(norm) : std::nullopt;
}

std::optional<Norm> match_divisor(Var divisor, Var x, const Node& last) {
  // F.normalize clamps the length from below instead of adding an epsilon. The square of that bound, as an epsilon,
  // gives the same result for zeros and for every length from 1e-8 on, which is below the smallest fp16 number.
  constexpr double kNegligible = 1e-10;
  const auto* bound = divisor.made_by<Clamp>();
  const bool is_bounded = bound != nullptr && bound->min <= kNegligible && bound->min > 0 && bound->max == kInfinity &&
                          can_fuse(divisor, last);
  if (is_bounded) divisor = divisor.operand(0);
  if (!divisor.is_made_by(kSqrt) || !can_fuse(divisor, last)) return std::nullopt;
  std::optional<Norm> norm = match_mean_square(divisor.operand(0), x, last);
  if (norm && is_bounded) norm->epsilon = std::max(norm->epsilon, bound->min * bound->min);
  return norm;
}

/// Whether `x` is some value minus that value's own mean along the axes.
bool subtracts_own_mean(Var x, const Ints& axes, const Node& last) {
  if (!x.is_made_by(kSub) || !can_fuse(x, last)) return false;
  const Var mean = x.operand(1);
  return can_fuse(mean, last) && mean.producer()->op == Op(Reduce{Reduce::Kind::Mean, axes}) &&
         mean.operand(0) == x.operand(0);
}

Var fused(Var x, const Norm& norm, const Node& last) {
  const bool is_centred = subtracts_own_mean(x, norm.axes, last);
  if (is_centred) x = x.operand(0);
  Ints order = sequence(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(norm.axes, axis) == 0; });
  const Var transposed = transpose(x, order);
  const Var rows = merge_axes(transposed, x.rank() - std::ssize(norm.axes), x.rank());

  Builder& builder = x.builder();
  const Var gain = full(builder, DType::F32, {rows.size(-1)}, 1 / std::sqrt(norm.factor));
  // Kernels take the epsilon as a float. If it became 0 there, a row of zeros would give NaN.
  const double least = norm.epsilon > 0 ? std::numeric_limits<float>::min() : 0;
  const double epsilon = std::max(norm.epsilon / norm.factor, least);
  const Var result = is_centred
                         ? builder.add(LayerNorm{epsilon}, {rows, gain, full(builder, DType::F32, gain.shape(), 0)})
                         : builder.add(RmsNorm{epsilon}, {rows, gain});
  return transpose(reshape(result, transposed.shape()), inverse(order));
}

}  // namespace

Graph fuse_norms(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (node.applies(kDiv)) {
      if (const auto norm = match_divisor(inputs[1], inputs[0], node)) return fused(inputs[0], *norm, node);
    }
    for (size_t side = 0; side < 2 && node.applies(kMul); ++side) {
      const Var x = inputs[side];
      const Var factor = inputs[1 - side];
      if (!can_fuse(factor, node)) continue;
      std::optional<Norm> norm;
      if (factor.is_made_by(kRsqrt)) norm = match_mean_square(factor.operand(0), x, node);
      if (factor.is_made_by(kDiv) && factor.operand(0).scalar() == 1.0)
        norm = match_divisor(factor.operand(1), x, node);
      if (norm) return fused(x, *norm, node);
    }
    return {};
  });
}

}  // namespace hexcast::passes
