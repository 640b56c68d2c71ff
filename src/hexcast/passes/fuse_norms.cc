// Squares overflow in fp16 from 256 on, and quantize badly. The NPU's own norms compute them at a higher precision.

#include "hexcast/ir/rewrite.h"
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

/// Splits a constant number off an addition or a multiplication.
std::optional<double> peel(Var& x, const BinaryFunction& function) {
  if (!x.is_made_by(function)) return std::nullopt;
  for (const size_t side : {1, 0}) {
    if (const std::optional<double> number = x.operand(side).scalar()) {
      x = x.operand(1 - side);
      return number;
    }
  }
  return std::nullopt;
}

/// Matches `factor * mean(x²) + epsilon`.
std::optional<Norm> match_mean_square(Var under_root, Var x) {
  Norm norm;
  norm.epsilon = peel(under_root, kAdd).value_or(0);
  norm.factor = peel(under_root, kMul).value_or(1) / peel(under_root, kDiv).value_or(1);
  const auto* mean = under_root.made_by<Reduce>();
  if (mean == nullptr || (mean->kind != Reduce::Kind::Mean && mean->kind != Reduce::Kind::Sum)) return std::nullopt;
  const Var square = under_root.operand(0);
  if (!square.is_made_by(kMul) || square.operands() != Vars{x, x} || square.encoding()) return std::nullopt;
  norm.axes = mean->axes;
  if (mean->kind == Reduce::Kind::Sum)
    norm.factor *= static_cast<double>(element_count(permuted(x.shape(), norm.axes)));
  return norm.factor > 0 && norm.epsilon >= 0 ? std::optional(norm) : std::nullopt;
}

std::optional<Norm> match_divisor(Var divisor, Var x) {
  // F.normalize bounds the length from below instead. With so small a bound, only zeros can tell the difference.
  constexpr double kNegligible = 1e-10;
  const auto* bound = divisor.made_by<Clamp>();
  const bool is_bounded = bound != nullptr && bound->min <= kNegligible && bound->min > 0 && bound->max == kInfinity;
  if (is_bounded) divisor = divisor.operand(0);
  std::optional<Norm> norm = divisor.is_made_by(kSqrt) ? match_mean_square(divisor.operand(0), x) : std::nullopt;
  if (norm && is_bounded) norm->epsilon += bound->min * bound->min;
  return norm;
}

Var fused(Var x, const Norm& norm) {
  const bool is_centred = x.is_made_by(kSub) && x.operand(1).made_by<Reduce>() != nullptr &&
                          *x.operand(1).made_by<Reduce>() == Reduce{Reduce::Kind::Mean, norm.axes} &&
                          x.operand(1).operand(0) == x.operand(0);
  if (is_centred) x = x.operand(0);
  Ints order = sequence(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(norm.axes, axis) == 0; });
  const Var turned = transpose(x, order);
  const Var rows = merge_axes(turned, x.rank() - std::ssize(norm.axes), x.rank());

  Builder& builder = x.builder();
  const Var gain = full(builder, DType::F32, {rows.size(-1)}, 1 / std::sqrt(norm.factor));
  const double epsilon = norm.epsilon / norm.factor;
  const Var result = is_centred
                         ? builder.add(LayerNorm{epsilon}, {rows, gain, full(builder, DType::F32, gain.shape(), 0)})
                         : builder.add(RmsNorm{epsilon}, {rows, gain});
  return transpose(reshape(result, turned.shape()), inverse(order));
}

}  // namespace

Graph fuse_norms(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (node.applies(kDiv)) {
      if (const auto norm = match_divisor(inputs[1], inputs[0])) return fused(inputs[0], *norm);
    }
    for (size_t side = 0; side < 2 && node.applies(kMul); ++side) {
      const Var x = inputs[side];
      const Var factor = inputs[1 - side];
      std::optional<Norm> norm;
      if (factor.is_made_by(kRsqrt)) norm = match_mean_square(factor.operand(0), x);
      if (factor.is_made_by(kDiv) && factor.operand(0).scalar() == 1.0) norm = match_divisor(factor.operand(1), x);
      if (norm) return fused(x, *norm);
    }
    return {};
  });
}

}  // namespace hexcast::passes
