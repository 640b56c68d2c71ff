#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;
using Combine = ScatterElements::Combine;

/// Approximates erf within 4e-5, which is below the precision of fp16. From 4 on, erf is 1.
Var erf_by_tanh(Var x) {
  x = clamp(x, -4, 4);
  const Var square = x * x;
  return apply(kTanh, x * ((square * -0.00178648 + 0.10414119) * square + 1.12814333));
}

/// The NPU has no arcsine in fp16.
Var asin_by_atan(Var x) { return apply(kAtan, x / (apply(kSqrt, (1 - x) * (x + 1)) + 1)) * 2; }

bool is_native(const Pad& op, DType dtype, Workarounds workarounds) {
  if (op.mode == Pad::Mode::Edge) return !workarounds.avoid(Fault::kEdgePad);
  return op.mode == Pad::Mode::Reflect || (op.value == 0 && is_float(dtype));
}

Var pad_by_concat(Var x, const Pad& op) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto border = [&](int64_t edge, int64_t width) {
      const Shape shape = with_item(x.shape(), axis, width);
      if (op.mode == Pad::Mode::Constant || width == 0) return full(x.builder(), x.dtype(), shape, op.value);
      return broadcast_to(narrow(x, axis, edge, 1), shape);
    };
    x = concat({border(0, op.before[axis]), x, border(x.size(axis) - 1, op.after[axis])}, axis);
  }
  return x;
}

/// The NPU's scatter cannot reduce floats. So each output position is compared with all indices along the scatter axis.
Replacement scatter_by_comparison(const ScatterElements& op, const Vars& inputs) {
  constexpr int64_t kMostComparisons = int64_t{1} << 24;
  const Var x = inputs[0];
  const AxisView view(x.shape(), op.axis);
  const int64_t count = inputs[1].size(op.axis);
  const Var positions = cast(indices_of(x.builder(), sequence(0, view.size)), inputs[1].dtype());

  const bool takes_slices = inputs[1].made_by<Tile>() != nullptr && inputs[1].operand(0).size(op.axis) == count &&
                            element_count(inputs[1].operand(0).shape()) == count;
  if (takes_slices && op.combine == Combine::Add && is_float(x.dtype()) && view.size * count <= kMostComparisons) {
    const Var hits = apply(kEqual, unsqueeze(positions, 1), reshape(inputs[1].operand(0), {1, count}));
    return x + reshape(matmul(cast(hits, x.dtype()), reshape(inputs[2], {view.outer, count, view.inner})), x.shape());
  }
  if (element_count(x.shape()) * count > kMostComparisons) return {};

  const Shape lines = {view.outer, 1, count, view.inner};
  const Var hits = apply(kEqual, reshape(positions, {1, view.size, 1, 1}), reshape(inputs[1], lines));
  const Var own = reshape(x, {view.outer, view.size, 1, view.inner});
  const auto taken_or = [&](Var neutral) { return where(hits, reshape(inputs[2], lines), neutral); };
  switch (op.combine) {
    case Combine::Add: return reshape(own + reduce(Reduce::Kind::Sum, taken_or(scalar_like(x, 0)), {2}), x.shape());
    case Combine::Multiply: return reshape(own * product_along(taken_or(scalar_like(x, 1)), 2), x.shape());
    case Combine::Max: return reshape(apply(kMax, own, reduce(Reduce::Kind::Max, taken_or(own), {2})), x.shape());
    case Combine::Min: return reshape(apply(kMin, own, reduce(Reduce::Kind::Min, taken_or(own), {2})), x.shape());
    case Combine::Replace: break;
  }
  return {};
}

constexpr int64_t kDeepestMatMul = 32768;

Var matmul_in_pieces(const MatMul& op, Var a, Var b) {
  constexpr int64_t kPiece = kDeepestMatMul / 4;
  std::optional<Var> sum;
  for (int64_t begin = 0; begin < a.size(-1); begin += kPiece) {
    const int64_t size = std::min(kPiece, a.size(-1) - begin);
    const Var part =
        a.builder().add(op, {narrow(a, -1, begin, size), narrow(b, op.transpose_b ? -1 : -2, begin, size)});
    sum = sum ? *sum + part : part;
  }
  return *sum;
}

bool is_too_deep(const Node& node, const Vars& inputs, Workarounds workarounds) {
  return node.as<MatMul>() != nullptr && !inputs[1].is_constant() && inputs[0].size(-1) > kDeepestMatMul &&
         workarounds.avoid(Fault::kDeepMatMul);
}

/// The NPU adds a bias correctly only if both the bias and the weights are constant.
Var add_bias_after(const Node& node, const Vars& inputs, Workarounds workarounds) {
  const Var product = is_too_deep(node, inputs, workarounds)
                          ? matmul_in_pieces(*node.as<MatMul>(), inputs[0], inputs[1])
                          : inputs[0].builder().add(node.op, {inputs[0], inputs[1]});
  const int64_t axes_after_channels = node.as<Conv>() != nullptr ? product.rank() - 2 : 0;
  return product + reshape(inputs[2], joined({-1}, Ints(axes_after_channels, 1)));
}

Replacement replace(const Node& node, const Vars& inputs, Workarounds workarounds) {
  const Var x = inputs[0];
  if (node.applies(kErf)) return erf_by_tanh(x);
  if (node.applies(kAsin)) return asin_by_atan(x);

  if (node.is_matmul_or_conv() && inputs.size() == 3 && !(inputs[1].is_constant() && inputs[2].is_constant()) &&
      workarounds.avoid(Fault::kRunTimeBias))
    return add_bias_after(node, inputs, workarounds);
  if (is_too_deep(node, inputs, workarounds)) return matmul_in_pieces(*node.as<MatMul>(), x, inputs[1]);
  if (const auto* op = node.as<ScatterElements>()) return scatter_by_comparison(*op, inputs);
  if (const auto* op = node.as<Pad>(); op != nullptr && !is_native(*op, x.dtype(), workarounds))
    return pad_by_concat(x, *op);
  if (const auto* op = node.as<ChannelShuffle>();
      op != nullptr && x.size(2) * x.size(3) == 1 && workarounds.avoid(Fault::kShuffleOfOnePixel))
    return reshape(swap_axes(reshape(x, {x.size(0), op->groups, -1}), 1, 2), x.shape());
  return {};
}

}  // namespace

Graph replace_missing_ops(const Graph& graph, Workarounds workarounds) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) { return replace(node, inputs, workarounds); });
}

}  // namespace hexcast::passes
