#pragma once

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {

/// The affine quantization that another tool chose for a tensor: real = (level - zero point) * scale, with one scale
/// and zero point for each block. If these are constant and the IR can hold them, they become an encoding. Otherwise
/// the graph computes the mapping with float ops.
struct Affine {
  Var scales;
  Var zero_points;
  /// The block's size along each axis of the tensor.
  Shape block;
  int64_t min;
  int64_t max;
  /// Whether the zero point is added before the rounding. That decides ties, and allows a fractional zero point.
  bool shifts_first = false;

  Var quantize(Var x, Scope& scope, DType dtype) const;
  Var dequantize(Var levels, Scope& scope) const;
  Var round_trip(Var x, Scope& scope) const { return dequantize(quantize(x, scope, DType::F32), scope); }
};

/// Returns the block shape of per-channel quantization, which has a scale for each index along one axis.
inline Shape channel_block(const Shape& shape, int64_t axis) {
  return shape.empty() ? shape : with_item(shape, axis, 1);
}

/// Returns the minimum and the maximum of each block, widened to include zero.
std::pair<Var, Var> block_extremes(Var x, const Shape& block);

Shape block_counts(const Shape& shape, const Shape& block);

}  // namespace hexcast::aten
