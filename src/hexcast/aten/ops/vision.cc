// torchvision's operators that sample an image at positions which are known only at run time.

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

/// Returns 0, 1, ... along one axis of a tensor of this rank.
Var counting(Builder& builder, int64_t count, int64_t axis, int64_t rank) {
  return reshape(indices_of(builder, sequence(0, count)), with_item(Ints(rank, 1), axis, count));
}

Var zero_unless(Var condition, Var x) { return where(condition, x, scalar_like(x, 0)); }

/// One axis of the boxes of roi_align. The tensors have the axes [box, bin, sample, pixel].
struct BoxAxis {
  Var start;
  Var extent;
  int64_t bins;
  int64_t pixels;

  Var count_to(int64_t count, int64_t axis) const { return to_float(counting(start.builder(), count, axis, 4)); }

  /// Returns the interpolation weight of each pixel for each sample.
  Var shares(Var positions) const {
    const auto size = static_cast<double>(pixels);
    const Var is_inside = apply(kAnd, apply(kGreaterEqual, positions, -1), apply(kLessEqual, positions, size));
    return zero_unless(is_inside, relu(1 - abs(clamp(positions, 0, size - 1) - count_to(pixels, 3))));
  }

  Var with_fixed_samples(int64_t samples) const {
    const auto count = static_cast<double>(samples);
    const Var fractions = (count_to(bins, 1) + (count_to(samples, 2) + 0.5) / count) / static_cast<double>(bins);
    return reduce(Reduce::Kind::Mean, shares(start + extent * fractions), {2});
  }

  /// The number of samples in a bin is its width in pixels, rounded up. So the samples lie more than half a pixel
  /// apart, and however large the box is, at most four of them reach any one pixel.
  Var with_adaptive_samples() const {
    constexpr int64_t kMostNearPixel = 4;
    const Var width = apply(kDiv, extent, static_cast<double>(bins));
    // The NPU's error in the division must not cause a whole number of pixels to be rounded up.
    const Var nearest = apply(kRound, width);
    const Var samples = nearest + to_float(apply(kLess, nearest * static_cast<double>(bins), extent));
    const Var divisor = clamp(samples, 1, kInfinity);
    const Var spacing = width / divisor;
    const Var first = start + width * count_to(bins, 1) + spacing * 0.5;
    const Var step = clamp(spacing, 0.5, kInfinity);
    const Var numbers = relu(apply(kCeil, (count_to(pixels, 3) - 1 - first) / step)) + count_to(kMostNearPixel, 2);
    const Var each = zero_unless(apply(kLess, numbers + 0.5, samples), shares(first + numbers * step));
    return reduce(Reduce::Kind::Sum, each, {2}) / divisor;
  }
};

/// Bilinear sampling and the mean over a bin are both separable into rows and columns. So the result is two matmuls
/// with matrices of interpolation weights, which need no indices and change smoothly with the boxes.
Results roi_align(Call& call) {
  const Var x = call.floats("input");
  const Var boxes = call.floats("rois");
  if (x.rank() != 4 || boxes.rank() != 2 || boxes.size(1) != 5) fail("needs images, and boxes of 5 numbers each");
  const int64_t count = boxes.size(0);
  const int64_t samples = call.integer("sampling_ratio");
  const double scale = call.real("spatial_scale");
  const bool aligned = call.flag("aligned");
  const auto column = [&](int64_t index) { return reshape(narrow(boxes, 1, index, 1), {count, 1, 1, 1}); };
  const auto shares = [&](int64_t index, int64_t bins, int64_t pixels) {
    const Var extent = (column(index + 2) - column(index)) * scale;
    const BoxAxis axis = {column(index) * scale - (aligned ? 0.5 : 0), aligned ? extent : clamp(extent, 1, kInfinity),
                          bins, pixels};
    return samples > 0 ? axis.with_fixed_samples(samples) : axis.with_adaptive_samples();
  };
  const int64_t height = call.integer("pooled_height");
  const int64_t width = call.integer("pooled_width");
  Var rows = shares(2, height, x.size(2));
  const Var columns = squeeze(shares(1, width, x.size(3)), 2);
  if (x.size(0) > 1) {
    const Var distances = abs(column(0) - to_float(counting(call.builder(), x.size(0), 2, 4)));
    rows = zero_unless(apply(kLess, distances, 0.5), rows);
  }
  const Var all_rows = reshape(swap_axes(x, 1, 2), {x.size(0) * x.size(2), -1});
  const Var strips = reshape(matmul(reshape(rows, {count * height, -1}), all_rows), {count, -1, x.size(3)});
  return swap_axes(reshape(matmul(strips, swap_axes(columns, 1, 2)), {count, height, x.size(1), width}), 1, 2);
}

/// The two pixels between which each tap of a deformable convolution lies along one axis.
struct Neighbours {
  Vars indices;
  Var fraction;
};

/// Only the offset is a float, and it is small. The position that it is added to stays an integer, and so exact.
Neighbours neighbours_of(Var offsets, Var positions, int64_t size) {
  const Var whole = apply(kFloor, offsets);
  const Var low = cast(whole, DType::I64) + positions;
  // The image is padded with a border of zeros, and every index outside the image is clamped to that border.
  const auto bordered = [&](Var index) { return clamp(index, 0, static_cast<double>(size + 1)); };
  return {{bordered(low + 1), bordered(low + 2)}, unsqueeze(offsets - whole, -1)};
}

/// Gathers the value that each tap samples, and then applies a 1 x 1 convolution to those values.
Results deformable_convolution(Call& call) {
  Builder& builder = call.builder();
  const Var x = call.floats("input");
  const Var weights = call.floats("weight");
  const Var offsets = call.floats("offset");
  const int64_t offset_groups = call.integer("offset_groups");
  if (x.rank() != 4 || weights.rank() != 4 || offsets.rank() != 4 || offset_groups <= 0)
    fail("needs images, weights and offsets of rank 4");
  const int64_t planes = x.size(0) * offset_groups;
  const int64_t taps = weights.size(2) * weights.size(3);
  const Shape grid = {weights.size(2), weights.size(3), offsets.size(2), offsets.size(3)};

  const auto along = [&](int64_t axis, std::string_view suffix) {
    const auto number = [&](std::string_view name) { return call.real(format("{}_{}", name, suffix)); };
    const Var positions = counting(builder, grid[axis], axis, 4) * number("dilation") +
                          counting(builder, grid[axis + 2], axis + 2, 4) * number("stride") - number("pad");
    const Var own = reshape(narrow(reshape(offsets, {planes * taps, 2, -1}), 1, axis, 1), {planes, -1});
    return neighbours_of(own, reshape(broadcast_to(positions, grid), {1, -1}), x.size(axis + 2));
  };
  const Neighbours rows = along(0, "h");
  const Neighbours columns = along(1, "w");

  const int64_t channels = x.size(1) / offset_groups;
  const Var bordered = pad_like_torch(reshape(x, {planes, channels, x.size(2), x.size(3)}), {1, 1, 1, 1}, "constant");
  const Var pixels = reshape(move_axis(bordered, 1, 3), {-1, channels});
  const auto blend = [](Var low, Var high, Var fraction) { return low + (high - low) * fraction; };
  const auto row = [&](Var index) {
    const Var first = (index + counting(builder, planes, 0, 2) * static_cast<double>(bordered.size(2))) *
                      static_cast<double>(bordered.size(3));
    return blend(gather(pixels, 0, first + columns.indices[0]), gather(pixels, 0, first + columns.indices[1]),
                 columns.fraction);
  };
  Var seen = blend(row(rows.indices[0]), row(rows.indices[1]), rows.fraction);
  call.ignore({"mask"});
  if (call.flag("use_mask")) seen = seen * reshape(call.floats("mask"), {planes, -1, 1});

  const Var stacked = reshape(swap_axes(seen, 1, 2), {x.size(0), x.size(1) * taps, grid[2], grid[3]});
  return builder.add(Conv{{1, 1}, {0, 0}, {1, 1}, call.integer("groups")},
                     {stacked, reshape(weights, {weights.size(0), -1, 1, 1}), call.floats("bias")});
}

}  // namespace

Operators vision_operators() {
  return {
      {"torchvision.roi_align", roi_align},
      {"torchvision.deform_conv2d", deformable_convolution},
  };
}

}  // namespace hexcast::aten
