#include "hexcast/onnx/ops/sliding.h"

namespace hexcast::onnx {
namespace {

using aten::with_height;

Sliding sliding_of(Call& call, Var x, Var weights) {
  call.ignore({"kernel_shape"});
  if (x.rank() > 5) fail("has {} spatial axes, and hexcast knows 1 to 3", x.rank() - 2);
  return {call, spatial_size(x), spatial_size(weights)};
}

/// The IR pads both sides alike. This returns what they have in common, and leaves the rest in `sliding`.
Ints take_common_padding(Sliding& sliding) {
  Ints common;
  for (int64_t axis = 0; axis < sliding.axes(); ++axis) {
    common.push_back(std::max<int64_t>(std::min(sliding.before[axis], sliding.after[axis]), 0));
    sliding.before[axis] -= common.back();
    sliding.after[axis] -= common.back();
  }
  return common;
}

Var padded_by(const Sliding& sliding, Var x) {
  return pad(x, {joined({0, 0}, sliding.before), joined({0, 0}, sliding.after)});
}

Var add_conv(const Conv& conv, Var x, Var weights, std::optional<Var> bias) {
  return aten::as_images(x, x.rank() - 2, [&](Var images) {
    Vars inputs = {images, weights.rank() == 3 ? unsqueeze(weights, 2) : weights};
    if (bias) inputs.push_back(*bias);
    return x.builder().add(conv, inputs);
  });
}

Results transposed_convolution(Call& call) {
  const Var x = call.input(0);
  const Var weights = call.input(1);
  Sliding sliding = sliding_of(call, x, weights);
  const int64_t axes = sliding.axes();
  const Ints extra = per_axis(call, "output_padding", axes, 0);
  Shape wanted = call.integers("output_shape");
  if (std::ssize(wanted) == axes + 2) wanted = sub_list(wanted, 2, axes + 2);
  require_table(wanted);
  Ints output_padding;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t whole = (sliding.size[axis] - 1) * sliding.stride[axis] + sliding.span(axis) + extra[axis];
    if (!wanted.empty() || sliding.auto_pad.starts_with("SAME")) {
      const int64_t size = wanted.empty() ? sliding.size[axis] * sliding.stride[axis] : wanted.at(axis);
      sliding.split_padding(axis, std::max<int64_t>(whole - size, 0));
      sliding.after[axis] -= std::max<int64_t>(size - whole, 0);
    }
    // A result that ends later than the padding allows has output padding.
    const int64_t end = sliding.after[axis] - extra[axis];
    output_padding.push_back(std::clamp<int64_t>(sliding.before[axis] - end, 0, sliding.stride[axis] - 1));
    sliding.after[axis] = end + output_padding.back();
  }
  const Ints padding = take_common_padding(sliding);
  const Conv conv = {with_height(sliding.stride, 1),
                     with_height(padding, 0),
                     with_height(sliding.dilation, 1),
                     call.positive("group", 1),
                     true,
                     with_height(output_padding, 0)};
  const bool grows = std::ranges::min(sliding.after) < 0;
  const std::optional<Var> bias = call.maybe_input(2);
  Ints widths;
  for (int64_t axis = axes - 1; axis >= 0; --axis)
    widths = joined(widths, {-sliding.before[axis], -sliding.after[axis]});
  const Var result = aten::pad_like_torch(add_conv(conv, x, weights, grows ? std::nullopt : bias), widths, "constant");
  return grows && bias ? result + per_channel(*bias, x.rank()) : result;
}

Results fused_convolution(Call& call) {
  Var result = convolve(call, call.input(0), call.input(1), call.maybe_input(2));
  if (call.has_input(3)) result = result + call.input(3);
  return activate(call.text("activation"), result, call.reals("activation_params"));
}

Results causal_convolution(Call& call) {
  const Var x = call.input(0, 3);
  const Var weights = call.input(1, 3);
  const int64_t dilation = call.positive("dilation", 1);
  const int64_t history = (weights.size(2) - 1) * dilation;
  const Var whole = call.has_input(3) ? concat({call.input(3, 3), x}, 2) : pad(x, {{0, 0, history}, {0, 0, 0}});
  const Var sums = add_conv({{1, 1}, {0, 0}, {1, dilation}, x.size(1)}, whole, weights, call.maybe_input(2));
  const bool is_gated = call.choice("activation", {"none", "silu", "swish"}) != "none";
  return Vars{is_gated ? sums * sigmoid(sums) : sums, narrow(whole, 2, x.size(2), history)};
}

Results deformable_convolution(Call& call) {
  const Var x = call.input(0, 4);
  const Var weights = call.input(1, 4);
  Sliding sliding = sliding_of(call, x, weights);
  const Ints padding = take_common_padding(sliding);
  const Var offsets = call.input(2, 4);
  require_table(offsets.shape());
  const Var bias = call.has_input(3) ? call.input(3, 1) : full(call.builder(), DType::F32, {weights.size(0)}, 0);
  const int64_t offset_groups = call.positive("offset_group", 1);
  return call.aten("torchvision.deform_conv2d", {{"input", padded_by(sliding, x)},
                                                 {"weight", weights},
                                                 {"offset", offsets},
                                                 {"mask", call.maybe_input(4).value_or(offsets)},
                                                 {"bias", bias},
                                                 {"stride_h", sliding.stride[0]},
                                                 {"stride_w", sliding.stride[1]},
                                                 {"pad_h", padding[0]},
                                                 {"pad_w", padding[1]},
                                                 {"dilation_h", sliding.dilation[0]},
                                                 {"dilation_w", sliding.dilation[1]},
                                                 {"groups", call.positive("group", 1)},
                                                 {"offset_groups", offset_groups},
                                                 {"use_mask", int64_t{call.has_input(4) ? 1 : 0}}});
}

/// Each axis sums its own taps, as the windows of the axes are independent.
Results columns_to_image(Call& call) {
  const Var columns = call.input(0, 3);
  const Sliding sliding(call, fixed_shape(call, 1), fixed_shape(call, 2));
  const int64_t axes = sliding.axes();
  Shape counts;
  Shape merged = {-1};
  Ints order = {0};
  for (int64_t axis = 0; axis < axes; ++axis) {
    counts.push_back(sliding.window_count(axis, false));
    require_table({counts[axis] + sliding.size[axis], sliding.kernel[axis]});
    merged.push_back(sliding.kernel[axis] * counts[axis]);
    order = joined(order, {1 + axes + axis, 1 + axis});
  }
  Var x = reshape(transpose(reshape(columns, joined(joined({-1}, sliding.kernel), counts)), order), merged);
  for (int64_t axis = 0; axis < axes; ++axis) {
    aten::Taps taps(sliding.size[axis]);
    int64_t source = 0;
    for (int64_t window = 0; window < counts[axis]; ++window) {
      for (const int64_t position : sliding.taps(axis, window)) {
        if (position >= 0 && position < sliding.size[axis]) taps[position].push_back({source, 1});
        ++source;
      }
    }
    for (std::vector<aten::Tap>& pixel : taps) {
      if (pixel.empty()) pixel.push_back({0, 0});
    }
    x = aten::resample(x, axis + 1, taps);
  }
  return reshape(x, joined({columns.size(0), -1}, sliding.size));
}

}  // namespace

Var convolve(Call& call, Var x, Var weights, std::optional<Var> bias) {
  Sliding sliding = sliding_of(call, x, weights);
  const Ints padding = take_common_padding(sliding);
  const Conv conv = {with_height(sliding.stride, 1), with_height(padding, 0), with_height(sliding.dilation, 1),
                     call.positive("group", 1)};
  return add_conv(conv, padded_by(sliding, x), weights, bias);
}

Operators convolution_operators() {
  return {
      {"Conv", [](Call& call) { return convolve(call, call.input(0), call.input(1), call.maybe_input(2)); }},
      {"ConvTranspose", transposed_convolution},
      {"com.microsoft.FusedConv", fused_convolution},
      {"CausalConvWithState", causal_convolution},
      {"DeformConv", deformable_convolution},
      {"Col2Im", columns_to_image},
  };
}

}  // namespace hexcast::onnx
