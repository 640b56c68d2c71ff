#include <utility>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"
#include "hexcast/passes/windows.h"

#include "hexcast/ir/reference.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// The NPU's average pool is wrong unless its windows cover the image exactly and all have the same divisor. So the
/// padding becomes explicit, and a factor corrects the windows that reach into it.
Var pool_image(Var x, const Pool& op) {
  if (op.kind == Pool::Kind::Max) return x.builder().add(op, {x});
  const Shape result = infer(op, {{x.dtype(), x.shape()}}).front().shape;
  Pad padding = {Ints(4, 0), Ints(4, 0)};
  for (int64_t axis = 2; axis < 4; ++axis) {
    const int64_t reach = (result[axis] - 1) * op.stride[axis - 2] + op.kernel[axis - 2] - op.padding[axis - 2];
    padding.before[axis] = op.padding[axis - 2];
    padding.after[axis] = std::max<int64_t>(reach - x.size(axis), 0);
  }
  const Pool plain = {op.kind, op.kernel, op.stride, {0, 0}};
  const auto pool_plainly = [&](Var image) {
    image = pad(image, padding);
    for (int64_t axis = 2; axis < 4; ++axis) {
      image = narrow(image, axis, 0, (result[axis] - 1) * op.stride[axis - 2] + op.kernel[axis - 2]);
    }
    return x.builder().add(plain, {image});
  };
  const bool counts_all = op.count_padding && padding.after[2] <= op.padding[0] && padding.after[3] <= op.padding[1];
  if (counts_all || (padding.before == Ints(4, 0) && padding.after == Ints(4, 0))) return pool_plainly(x);
  const Var ones = full(x.builder(), x.dtype(), {1, 1, x.size(2), x.size(3)}, 1);
  return pool_plainly(x) * (x.builder().add(op, {ones}) / pool_plainly(ones));
}

/// Computes a 3-D pool as two 2-D pools: over height and width, and then over depth.
Var pool_volume(Var x, const Pool& op) {
  const auto part = [&](const Ints& values, int64_t neutral, bool depth) {
    return depth ? Ints{values[0], neutral} : sub_list(values, 1, 3);
  };
  const auto pool = [&](Var images, bool depth) {
    const Pool flat = {op.kind,      part(op.kernel, 1, depth), part(op.stride, 1, depth), part(op.padding, 0, depth),
                       op.ceil_mode, op.count_padding};
    return flat.kernel == Ints{1, 1} && flat.stride == Ints{1, 1} ? images : pool_image(images, flat);
  };
  const Var planes = pool(merge_axes(x, 1, 3), false);
  const Var columns = pool(reshape(planes, {x.size(0), x.size(1), x.size(2), -1}), true);
  return reshape(columns, {x.size(0), x.size(1), -1, planes.size(2), planes.size(3)});
}

/// Puts `gap - 1` zeros between neighbours along an axis.
Var spread(Var x, int64_t axis, int64_t gap) {
  if (gap == 1 || x.size(axis) == 1) return x;
  const AxisView view(x.shape(), axis);
  const Var spaced = pad(reshape(x, {view.outer, view.size, 1, view.inner}), {{0, 0, 0, 0}, {0, 0, gap - 1, 0}});
  return narrow(reshape(spaced, with_item(x.shape(), axis, view.size * gap)), axis, 0, (view.size - 1) * gap + 1);
}

/// Applies moves to the weights. Quantized weights keep their scales: they are dequantized, moved, and quantized again.
Var rearranged(Var weights, const std::function<Var(Var)>& move) {
  if (!weights.is_constant()) return move(weights);
  const Var reals = move(weights.builder().constant(weights.value().reals()));
  return weights.builder().constant(*try_evaluate(reals), weights.encoding(), weights.value().name);
}

/// With a dilation beyond the image's size, as in DeepLab's head on a small image, the outer taps read only padding.
/// In fp16, the NPU takes up to a thousand times as long for such a convolution.
void drop_taps_in_padding(Conv& op, Var x, Var& weights, const Shape& result) {
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    int64_t& padding = op.padding[axis - 2];
    int64_t& dilation = op.dilation[axis - 2];
    const int64_t travel = (result[axis] - 1) * op.stride[axis - 2];
    int64_t taps = weights.size(axis);
    // The padding is equal on both sides, so taps go in pairs.
    while (dilation > 1 && taps > 2 && dilation <= padding && travel < padding &&
           (taps - 1) * dilation - padding >= x.size(axis)) {
      taps -= 2;
      padding -= dilation;
    }
    if (taps == 1) dilation = 1;
    if (taps == weights.size(axis)) continue;
    weights = rearranged(weights, [&](Var all) { return narrow(all, axis, (all.size(axis) - taps) / 2, taps); });
  }
}

/// The NPU's transposed convolution is wrong with groups, in 3-D, and wherever no tap reaches an output. It is also
/// wrong with quantized weights that are given at run time.
bool is_safe_transposed(const Conv& op, Var weights) {
  for (int64_t axis = 0; axis < std::ssize(op.stride); ++axis) {
    if (op.stride[axis] > weights.size(axis + 2) || op.output_padding[axis] > op.padding[axis]) return false;
  }
  return op.groups == 1 && weights.rank() == 4;
}

/// Rewrites a transposed convolution as a plain one, with a flipped kernel and zeros between the input's elements.
Var as_plain_convolution(const Conv& op, Vars inputs) {
  Var& x = inputs[0];
  Var& weights = inputs[1];
  const int64_t axes = x.rank() - 2;
  Conv plain = {Ints(axes, 1), Ints(axes, 0), Ints(axes, 1), op.groups};
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const int64_t margin = weights.size(axis) - 1 - op.padding[axis - 2];
    // With the channels last, the NPU moves whole vectors. But it then gets a crop at the start wrong.
    const int64_t gap = op.stride[axis - 2];
    x = margin < 0 ? spread(x, axis, gap) : move_axis(spread(move_axis(x, 1, -1), axis - 1, gap), -1, 1);
    const Ints none(x.rank(), 0);
    x = pad(x, {with_item(none, axis, std::max<int64_t>(margin, 0)),
                with_item(none, axis, std::max<int64_t>(margin, 0) + op.output_padding[axis - 2])});
    if (margin < 0) x = narrow(x, axis, -margin, x.size(axis) + 2 * margin);
    weights = flip(weights, axis);
  }
  const Shape shape = weights.shape();
  const Var by_group = reshape(weights, {op.groups, shape[0] / op.groups, shape[1], -1});
  weights =
      reshape(swap_axes(by_group, 1, 2), with_item(with_item(shape, 0, op.groups * shape[1]), 1, shape[0] / op.groups));
  return x.builder().add(plain, inputs);
}

/// The NPU refuses a depthwise convolution that has both stride and dilation. A strided one is wrong if it skips
/// inputs, or has few channels and an unusual kernel.
bool is_unsafe_depthwise(const Conv& op, Var weights, Workarounds workarounds) {
  if (op.groups == 1 || weights.size(1) != 1 || weights.rank() != 4 || op.stride == Ints{1, 1}) return false;
  const Ints kernel = {weights.size(2), weights.size(3)};
  const bool has_unusual_kernel = std::ranges::any_of(kernel, [](int64_t taps) { return taps == 2 || taps > 7; });
  if (op.groups <= 4 && has_unusual_kernel && workarounds.avoid(Fault::kNarrowDepthwise)) return true;
  return op.dilation != Ints{1, 1} || (skips_inputs(op.stride, kernel) && workarounds.avoid(Fault::kDepthwiseStride));
}

/// A depthwise convolution with a channel multiplier becomes a dense one if it has few channels. Otherwise each input
/// channel is repeated, so that one output reads it.
void drop_channel_multiplier(Conv& op, Var& x, Var& weights) {
  constexpr int64_t kMostDenseChannels = 16;
  const int64_t channels = op.groups;
  const int64_t multiplier = weights.size(0) / channels;
  if (channels <= kMostDenseChannels && weights.is_constant()) {
    std::vector<float> is_read(weights.size(0) * channels);
    for (int64_t output = 0; output < weights.size(0); ++output) is_read[output * channels + output / multiplier] = 1;
    const Tensor mask = Tensor::of({weights.size(0), channels, 1, 1}, is_read);
    weights = rearranged(weights, [&](Var taps) { return taps * x.builder().constant(mask); });
    op.groups = 1;
    return;
  }
  const Var copies = concat_encoded(Vars(multiplier, x), 1);
  x = reshape(swap_axes(reshape(copies, {x.size(0), multiplier, channels, x.size(2), x.size(3)}), 1, 2),
              copies.shape());
  op.groups = weights.size(0);
  // A single tap that is given at run time can fail to compile, so it gets a zero tap on each side.
  if (!weights.is_constant() && weights.size(2) * weights.size(3) == 1) {
    weights = pad(weights, {{0, 0, 0, 1}, {0, 0, 0, 1}});
    op.dilation = {1, 1};
    ++op.padding[1];
  }
  // At 16 bits, a larger stride can fail to compile after the repeated channels. The caller slices the result instead.
  constexpr int64_t kLargestStride = 3;
  if (std::ranges::max(op.stride) > kLargestStride) op.stride = {1, 1};
}

bool has_unsafe_padding(const Conv& op, Var x, Var weights, Workarounds workarounds) {
  if (op.transposed) return false;
  for (int64_t axis = 2; axis < x.rank() && workarounds.avoid(Fault::kPaddingBeyondKernel); ++axis) {
    if (op.padding[axis - 2] > (weights.size(axis) - 1) * op.dilation[axis - 2]) return true;
  }
  return workarounds.avoid(Fault::kConv1dPadding) && x.rank() == 4 && x.size(2) == 1 && x.size(3) % 8 == 0 &&
         op.padding[1] > x.size(3) / 8;
}

bool adds_run_time_bias(const Graph& graph, const Node& reader) {
  return (reader.applies(kAdd) || reader.applies(kSub)) && std::ranges::any_of(reader.inputs, [&](ValueId id) {
           const Shape& shape = graph.type(id).shape;
           return !graph.is_constant(id) && element_count(shape, 2, std::ssize(shape)) == 1;
         });
}

Replacement convolve(const Conv& given, Vars inputs, const Type& result, bool must_be_plain, Workarounds workarounds) {
  Conv op = given;
  const bool multiplies_channels =
      !op.transposed && result.rank() == 4 && op.groups > 1 && inputs[1].size(1) == 1 && inputs[1].size(0) > op.groups;
  if (multiplies_channels && workarounds.avoid(Fault::kDepthwiseMultiplier))
    drop_channel_multiplier(op, inputs[0], inputs[1]);
  const bool has_fixed_weights = inputs[1].is_constant();
  if (!op.transposed) drop_taps_in_padding(op, inputs[0], inputs[1], result.shape);
  // The NPU refuses dilation in transposed and 3-D convolutions.
  if (op.transposed || result.rank() == 5) undilate(op, inputs[1]);
  const bool is_safe = (op.transposed && has_fixed_weights && is_safe_transposed(op, inputs[1])) ||
                       !workarounds.avoid(Fault::kTransposedConv);
  if (op.transposed && (must_be_plain || !is_safe)) return as_plain_convolution(op, inputs);
  if (is_unsafe_depthwise(op, inputs[1], workarounds)) op.stride = {1, 1};
  if (has_unsafe_padding(op, inputs[0], inputs[1], workarounds)) {
    const Ints widths = joined({0, 0}, std::exchange(op.padding, Ints(op.padding.size(), 0)));
    inputs[0] = pad(inputs[0], {widths, widths});
  }
  if (op == given) return {};
  Var y = inputs[0].builder().add(op, inputs);
  y.builder().set_encoding(y, result.encoding);
  for (int64_t axis = 2; axis < y.rank() && op.stride != given.stride; ++axis) {
    y = narrow(y, axis, 0, result.shape[axis], given.stride[axis - 2]);
  }
  return y;
}

}  // namespace

void undilate(Conv& op, Var& weights) {
  if (!is_dilated(op)) return;
  weights = rearranged(weights, [&](Var taps) {
    for (int64_t axis = 2; axis < taps.rank(); ++axis) taps = spread(taps, axis, op.dilation[axis - 2]);
    return taps;
  });
  std::ranges::fill(op.dilation, 1);
}

void undilate_cheaply(Conv& op, Var& image, Var& weights) {
  if (!is_dilated(op)) return;
  if (op.groups > 1 || op.transposed || image.rank() != 4 || !weights.is_constant()) return undilate(op, weights);
  const Shape result = infer(op, {{image.dtype(), image.shape()}, {weights.dtype(), weights.shape()}}).front().shape;
  const Ints widths = {0, op.padding[0], op.padding[1], 0};
  const Var padded = pad(image, {widths, widths});
  Vars taps;
  for (int64_t row = 0; row < weights.size(2); ++row) {
    const Var rows = narrow(padded, 1, row * op.dilation[0], result[1], op.stride[0]);
    for (int64_t column = 0; column < weights.size(3); ++column)
      taps.push_back(narrow(rows, 2, column * op.dilation[1], result[2], op.stride[1]));
  }
  image = concat_encoded(taps, 3);
  weights = rearranged(weights, [](Var all) { return reshape(move_axis(all, 1, 3), {all.size(0), -1, 1, 1}); });
  op = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .channels_last = true};
}

Graph widen_depthwise_kernels(const Graph& graph, Workarounds workarounds) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    const auto* given = node.as<Conv>();
    if (given == nullptr || given->groups == 1 || given->transposed || node.placement == Unit::Cpu) return {};
    const Var weights = inputs[1];
    if (weights.rank() != 4 || weights.size(1) != 1 || !weights.is_constant()) return {};
    const std::optional<Encoding>& encoding = inputs[0].encoding();
    const bool has_nine_rows = !encoding && weights.size(2) == 9 && given->stride[0] == 2;
    const bool has_one_tap = encoding && encoding->grid.bits() > 8 && weights.size(2) * weights.size(3) == 1;
    if (!(has_nine_rows && workarounds.avoid(Fault::kNineRowDepthwise)) &&
        !(has_one_tap && workarounds.avoid(Fault::kOneTapDepthwise)))
      return {};

    const int64_t axis = has_nine_rows ? 2 : 3;
    const Ints zeros = with_item(Ints(4, 0), axis, 1);
    inputs[1] = rearranged(weights, [&](Var taps) { return pad(taps, {zeros, zeros}); });
    Conv op = *given;
    op.padding[axis - 2] += op.dilation[axis - 2];
    return weights.builder().add(op, inputs);
  });
}

Graph regularize_windows(const Graph& graph, Workarounds workarounds) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (const auto* op = node.as<Conv>()) {
      const auto adds_bias = [&](const Node* reader) { return adds_run_time_bias(graph, *reader); };
      const bool must_be_plain = workarounds.avoid(Fault::kAddAfterTransposedConv) &&
                                 std::ranges::any_of(uses.readers(node.outputs[0]), adds_bias);
      return convolve(*op, inputs, graph.type(node.outputs[0]), must_be_plain, workarounds);
    }
    const auto* op = node.as<Pool>();
    if (op == nullptr || !workarounds.avoid(Fault::kUnevenAveragePool)) return {};
    return inputs[0].rank() == 5 ? pool_volume(inputs[0], *op) : pool_image(inputs[0], *op);
  });
}

}  // namespace hexcast::passes
