#include "hexcast/onnx/ops/exported_attention.h"

#include "hexcast/aten/ops/attention.h"

namespace hexcast::onnx {
namespace {

/// The product of queries and keys is finite, so only a mask can make a row of the softmax NaN.
bool is_score(Var x) { return x.made_by<MatMul>() != nullptr && !x.encoding(); }

/// Returns the node's value again, for new operands. The result keeps the old one's origin and name.
Var remade(Var old, const std::function<Var()>& make) {
  Builder& builder = old.builder();
  const std::shared_ptr<const Origin> current = builder.origin();
  builder.inherit_from(*old.producer());
  const Var result = make();
  builder.set_name(result, old.value().name);
  builder.set_origin(current);
  return result;
}

/// Matches an activation times a number, and returns that number.
std::optional<double> factor_of(Var x) {
  if (!x.is_made_by(kMul) || x.encoding() || x.operand(0).encoding() || x.operand(0).shape() != x.shape())
    return std::nullopt;
  Var factor = x.operand(1);
  if (factor.made_by<Reshape>() != nullptr) factor = factor.operand(0);
  return factor.encoding() ? std::nullopt : factor.scalar();
}

/// Returns the number that one of a Where's choices is.
std::optional<double> choice_of(Var chosen, size_t position) {
  const Var choice = chosen.operand(position);
  return (choice.made_by<Reshape>() != nullptr ? choice.operand(0) : choice).scalar();
}

}  // namespace

std::optional<Var> without_nan_guard(Var condition, Var if_true, Var if_false) {
  const Var shares = if_false;
  if (shares.producer() == nullptr || shares.producer()->op != Op(Softmax{}) || if_true.scalar() != 0.0 ||
      if_true.rank() > shares.rank() || !condition.is_made_by(kNotEqual) ||
      condition.operands() != Vars{shares, shares})
    return std::nullopt;
  const Var sum = shares.operand(0);
  if (is_score(sum)) return shares;
  if (!sum.is_made_by(kAdd) || sum.encoding() || !is_score(sum.operand(0))) return std::nullopt;
  Var mask = sum.operand(1);
  if (mask.made_by<Where>() != nullptr && choice_of(mask, 1) == 0.0 && choice_of(mask, 2)) {
    if (std::isfinite(*choice_of(mask, 2))) return shares;
    if (choice_of(mask, 2) == -kInfinity) mask = mask.operand(0);
  }
  std::optional<Var> sees_any;
  const Var probabilities = remade(shares, [&] {
    const aten::MaskedSoftmax result = aten::masked_softmax(sum.operand(0), mask);
    sees_any = result.sees_any;
    return result.probabilities;
  });
  return probabilities * to_float(*sees_any);
}

std::optional<Var> as_plain_transpose(Var x, const Shape& shape) {
  const auto* swap = x.made_by<Transpose>();
  if (swap == nullptr || swap->order != Ints{0, 2, 1} || x.operand(0).made_by<Reshape>() == nullptr || x.encoding())
    return std::nullopt;
  const Var source = x.operand(0).operand(0);
  if (source.rank() < 3 || source.size(-1) != x.size(1) || source.size(-2) != x.size(2)) return std::nullopt;
  const Var transposed = swap_axes(source, -1, -2);
  return transposed.shape() == shape ? std::optional(transposed) : std::nullopt;
}

Var multiply_matrices(Var a, Var b) {
  // Queries and keys each have the root of attention's scale.
  if (factor_of(a) && factor_of(b)) {
    const double scale = *factor_of(a) * *factor_of(b);
    return matmul(remade(a, [&] { return apply(kMul, a.operand(0), scale); }), b.operand(0));
  }
  // The factor that clears a fully masked query costs less after the matmul.
  const bool clears_rows = a.is_made_by(kMul) && a.operand(0).made_by<Softmax>() != nullptr && !a.encoding() &&
                           a.operand(1).made_by<Cast>() != nullptr && a.operand(1).size(-1) == 1;
  if (clears_rows && a.rank() > 1 && b.rank() > 1) return matmul(a.operand(0), b) * a.operand(1);
  return matmul(a, b);
}

}  // namespace hexcast::onnx
