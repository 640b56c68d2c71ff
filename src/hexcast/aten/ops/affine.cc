#include "hexcast/aten/ops/affine.h"

#include "hexcast/base/progress.h"

namespace hexcast::aten {
namespace {

/// A reshape of a tensor that separates the axes that count blocks from the axes within a block.
struct BlockView {
  BlockView(const Shape& whole, const Shape& block) {
    const Shape counts = block_counts(whole, block);
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      if (counts[axis] > 1) {
        shape.push_back(counts[axis]);
        per_block.push_back(counts[axis]);
      }
      if (counts[axis] > 1 && block[axis] == 1) continue;
      inner_axes.push_back(std::ssize(shape));
      shape.push_back(block[axis]);
      per_block.push_back(1);
    }
  }

  Var spread(Var parameters) const {
    const int64_t count = element_count(parameters.shape());
    if (count != 1 && count != element_count(per_block)) fail("has the wrong number of scales or zero points");
    return reshape(to_float(parameters), count == 1 ? Shape() : per_block);
  }

  Shape shape;
  Shape per_block;
  Ints inner_axes;
};

/// Chooses the narrowest storage dtype that holds the range, since ExecuTorch keeps 16-bit values in int32 tensors.
Grid grid_between(int64_t min, int64_t max) {
  if (min >= max || min < INT32_MIN || max > INT32_MAX) fail("has the range {} to {}", min, max);
  DType storage = DType::I32;
  if (min >= INT16_MIN && max <= INT16_MAX) storage = min >= INT8_MIN && max <= INT8_MAX ? DType::I8 : DType::I16;
  if (min >= 0 && max <= UINT16_MAX) storage = max <= UINT8_MAX ? DType::U8 : DType::U16;
  return {storage, static_cast<int32_t>(min), static_cast<int32_t>(max)};
}

/// Returns an encoding only if the scales and zero points are constant, and are either per-tensor or per-channel.
std::optional<Encoding> encoding_for(const Affine& affine, Var x) {
  Encoding encoding = {grid_between(affine.min, affine.max), {}, {}};
  const BlockView view(x.shape(), affine.block);
  const std::optional<Tensor> scales = try_evaluate(view.spread(affine.scales));
  const std::optional<Tensor> zero_points = try_evaluate(view.spread(affine.zero_points));
  if (!scales || !zero_points) return std::nullopt;
  encoding.scales = scales->to_vector<float>();
  if (!std::ranges::all_of(encoding.scales, [](float scale) { return scale > 0 && std::isfinite(scale); }))
    fail("has a scale that is not positive");

  const int64_t count = element_count(view.per_block);
  for (int64_t axis = 0; axis < x.rank() && count > 1; ++axis) {
    if (affine.block[axis] == 1 && x.size(axis) == count) encoding.axis = axis;
  }
  if (count > 1 && !encoding.axis && !x.depends_on_input()) {
    warn(
        "the model's weights have a scale for each group, which the NPU cannot run; it gets their values in fp16, or "
        "rounded to the scheme that you quantize with");
  }
  if (count > 1 && (!encoding.axis || x.depends_on_input())) return std::nullopt;
  for (const float zero_point : zero_points->values<float>()) {
    if (zero_point != std::round(zero_point) || std::abs(zero_point) > UINT16_MAX) return std::nullopt;
    encoding.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  encoding.scales.resize(count, float{encoding.scale()});
  encoding.zero_points.resize(count, encoding.zero_point());
  return encoding;
}

/// PyTorch's operators know no blocks, so a .pt2 marks blockwise weights by the range of their integers alone.
Encoding with_blocks_of(const Tensor& integers, Encoding encoding) {
  const bool has_range = encoding.grid.min == kBlockwise4.min && encoding.grid.max == kBlockwise4.max;
  if (has_range && encoding.axis == 0 && block_multiples_of(integers)) encoding.grid = kBlockwise4;
  return encoding;
}

}  // namespace

Shape block_counts(const Shape& shape, const Shape& block) {
  if (block.size() != shape.size()) fail("its block sizes do not fit the tensor's shape");
  Shape counts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (block[axis] != shape[axis] && (block[axis] <= 0 || shape[axis] % block[axis] != 0))
      fail("its block sizes do not fit the tensor's shape");
    counts.push_back(block[axis] == shape[axis] ? 1 : shape[axis] / block[axis]);
  }
  return counts;
}

std::pair<Var, Var> block_extremes(Var x, const Shape& block) {
  const BlockView view(x.shape(), block);
  const auto extreme = [&](Reduce::Kind kind) {
    return reshape(reduce(kind, reshape(x, view.shape), view.inner_axes), block_counts(x.shape(), block));
  };
  return {clamp(extreme(Reduce::Kind::Min), -kInfinity, 0), relu(extreme(Reduce::Kind::Max))};
}

Var Affine::quantize(Var x, Scope& scope, DType dtype) const {
  const std::optional<Encoding> encoding = encoding_for(*this, x);
  if (encoding && x.depends_on_input()) {
    const Var quantized = requantize(x, encoding);
    // These nodes survive only if something other than a dequantize reads the integers.
    const Var integers = cast(apply(kRound, apply(kDiv, quantized, encoding->scale())) + encoding->zero_point(), dtype);
    scope.quantized_sources.emplace(integers.id(), quantized);
    return integers;
  }
  if (encoding && !shifts_first) return x.builder().constant(ir::quantize(try_evaluate(x).value(), *encoding));
  const BlockView view(x.shape(), block);
  const Var steps = reshape(x, view.shape) * (1 / view.spread(scales));
  const Var shift = view.spread(zero_points);
  const Var levels = shifts_first ? apply(kRound, steps + shift) : apply(kRound, steps) + shift;
  return cast(reshape(clamp(levels, static_cast<double>(min), static_cast<double>(max)), x.shape()), dtype);
}

Var Affine::dequantize(Var levels, Scope& scope) const {
  const std::optional<Encoding> encoding = encoding_for(*this, levels);
  const auto source = scope.quantized_sources.find(levels.id());
  if (source != scope.quantized_sources.end() && source->second.encoding() == encoding) return source->second;
  if (encoding && !levels.depends_on_input()) {
    const Tensor data = try_evaluate(levels).value().to(encoding->grid.storage);
    return levels.builder().add_value({"", {DType::F32, data.shape(), with_blocks_of(data, *encoding)}, data});
  }
  const BlockView view(levels.shape(), block);
  const Var whole = reshape(to_float(levels), view.shape);
  const Var reals = reshape((whole - view.spread(zero_points)) * view.spread(scales), levels.shape());
  return encoding ? requantize(reals, encoding) : reals;
}

}  // namespace hexcast::aten
