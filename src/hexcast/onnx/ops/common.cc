#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {

Ints resolve_axes(Ints axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (!seen.insert(axis).second) fail("lists the axis {} twice", axis);
  }
  return axes;
}

void require_table(const Shape& entries) {
  if (element_count(entries) > kLargestTable)
    fail("needs a table of {} entries, and hexcast makes at most {}", element_count(entries), kLargestTable);
}

void require_steps(int64_t count) {
  if (count < 1 || count > kMostSteps) fail("has {} steps, and hexcast unrolls from 1 to {}", count, kMostSteps);
}

Shape fixed_shape(Call& call, size_t position) {
  constexpr size_t kHighestRank = 32;
  Shape shape = call.fixed_integers(position);
  if (shape.size() > kHighestRank) fail("makes a tensor with more than {} axes", kHighestRank);
  if (element_count(shape) > kMostElements) fail("makes the shape {}, which is too large", hexcast::to_string(shape));
  return shape;
}

Var counting(Builder& builder, int64_t count, int64_t axis, int64_t rank) {
  require_table({count});
  return reshape(indices_of(builder, sequence(0, count)), with_item(Ints(rank, 1), axis, count));
}

Var from_zero(Var indices, int64_t size) {
  if (is_float(indices.dtype()) || indices.dtype() == DType::Bool) fail("needs integers as its indices");
  return where(apply(kLess, indices, 0), indices + static_cast<double>(size), indices);
}

Var accumulate(Call& call, const std::string& target, Var x, int64_t axis) {
  return call.aten(target, {{"self", x}, {"dim", axis}});
}

}  // namespace hexcast::onnx
