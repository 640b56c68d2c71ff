#include "hexcast/ir/ops/indexing.h"

#include "hexcast/ir/ops/checks.h"
#include "hexcast/ir/ops/elementwise.h"

namespace hexcast::ir {
namespace {

Ints checked_indices(const Tensor& tensor, int64_t size) {
  Ints indices = tensor.to_vector<int64_t>();
  for (const int64_t index : indices) {
    if (index < 0 || index >= size) fail("index {} is out of range for a size of {}", index, size);
  }
  return indices;
}

/// Returns the flat position in `data` that each element of `indices` selects.
Ints flat_positions(const Tensor& data, const Tensor& indices, int64_t axis) {
  const AxisView view(data.shape(), axis);
  const int64_t indices_per_outer = indices.shape()[axis] * view.inner;
  Ints positions = checked_indices(indices, view.size);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    positions[i] = (i / indices_per_outer * view.size + positions[i]) * view.inner + i % view.inner;
  }
  return positions;
}

void require_element_indices(const Type& data, const Type& indices, int64_t axis) {
  require_axis(data, axis);
  require_axis(indices, axis);
  require(!is_float(indices.dtype), "integer indices");
  require(with_item(data.shape, axis, 0) == with_item(indices.shape, axis, 0), "indices that match the other axes");
}

template <class T>
void scatter(const Tensors& inputs, const Ints& positions, T (*combine)(T, T), Tensor& output) {
  std::vector<T> data = inputs[0].to_vector<T>();
  const std::vector<T> updates = inputs[2].to_vector<T>();
  for (size_t i = 0; i < positions.size(); ++i) data[positions[i]] = combine(data[positions[i]], updates[i]);
  output.assign(Tensor::of(output.shape(), data));
}

}  // namespace

Types Gather::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 2);
  const Type& table = inputs[0];
  require_axis(table, axis);
  require(!is_float(inputs[1].dtype), "integer indices");
  const Shape leading = joined(sub_list(table.shape, 0, axis), inputs[1].shape);
  return {{table.dtype, joined(leading, sub_list(table.shape, axis + 1, table.rank()))}};
}

void Gather::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const AxisView view(inputs[0].shape(), axis);
  const Ints indices = checked_indices(inputs[1], view.size);
  const size_t row_bytes = view.inner * size_of(inputs[0].dtype());
  std::byte* target = outputs[0].mutable_data();
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (const int64_t index : indices) {
      std::memcpy(target, inputs[0].bytes().data() + (outer * view.size + index) * row_bytes, row_bytes);
      target += row_bytes;
    }
  }
}

Types GatherElements::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 2);
  require_element_indices(inputs[0], inputs[1], axis);
  return {{inputs[0].dtype, inputs[1].shape}};
}

void GatherElements::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const size_t width = size_of(inputs[0].dtype());
  std::byte* target = outputs[0].mutable_data();
  for (const int64_t position : flat_positions(inputs[0], inputs[1], axis)) {
    std::memcpy(target, inputs[0].bytes().data() + position * width, width);
    target += width;
  }
}

Types ScatterElements::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 3);
  require_element_indices(inputs[0], inputs[1], axis);
  require(inputs[2].shape == inputs[1].shape && inputs[2].dtype == inputs[0].dtype, "one update for each index");
  return {{inputs[0].dtype, inputs[0].shape}};
}

void ScatterElements::evaluate(const Tensors& inputs, Tensors& outputs) const {
  static constexpr BinaryFunction kReplace = arithmetic("replace", [](auto, auto update) { return update; });
  constexpr std::array kFunctions = {&kReplace, &kAdd, &kMul, &kMax, &kMin};
  const BinaryFunction& function = *kFunctions.at(static_cast<size_t>(combine));
  const Ints positions = flat_positions(inputs[0], inputs[1], axis);
  if (is_float(inputs[0].dtype())) {
    scatter(inputs, positions, function.on_reals, outputs[0]);
  } else {
    scatter(inputs, positions, function.on_integers, outputs[0]);
  }
}

}  // namespace hexcast::ir
