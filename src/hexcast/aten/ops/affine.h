#pragma once

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {

/// How some other tool maps a tensor to integers: real = (level - zero point) * scale, with one scale and zero point
/// for each block. Where they are fixed and the IR can hold them, they become an encoding. Otherwise the mapping is
/// spelled out in floats.
struct Affine {
  Var scales;
  Var zero_points;
  /// Along each axis of the tensor.
  Shape block;
  int64_t min;
  int64_t max;
  /// Whether the zero point is added before the rounding, which decides ties and allows fractions.
  bool shifts_first = false;

  Var quantize(Var x, Scope& scope, DType dtype) const;
  Var dequantize(Var levels, Scope& scope) const;
  Var round_trip(Var x, Scope& scope) const { return dequantize(quantize(x, scope, DType::F32), scope); }
};

/// The block of a tensor that has a scale for each index along one axis.
inline Shape channel_block(const Shape& shape, int64_t axis) {
  return shape.empty() ? shape : with_item(shape, axis, 1);
}

/// For each block, the least and the largest of its values and zero.
std::pair<Var, Var> block_extremes(Var x, const Shape& block);

Shape block_counts(const Shape& shape, const Shape& block);

}  // namespace hexcast::aten
