#include "hexcast/ir/ops/movement.h"

#include "hexcast/base/strided_copy.h"
#include "hexcast/ir/ops/checks.h"

namespace hexcast::ir {
namespace {

void read_strided(const Tensor& input, const Ints& strides, int64_t offset, const Shape& shape, Tensor& output) {
  const size_t width = size_of(input.dtype());
  copy_strided(shape, width, input.bytes().data() + offset * width, strides, output.mutable_data(),
               dense_strides(shape));
}

/// Copies `part` into `whole`, with its first element at `corner`.
void place(const Tensor& part, const Ints& corner, Tensor& whole) {
  const Ints strides = dense_strides(whole.shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < corner.size(); ++axis) offset += corner[axis] * strides[axis];
  const size_t width = size_of(part.dtype());
  copy_strided(part.shape(), width, part.bytes().data(), dense_strides(part.shape()),
               whole.mutable_data() + offset * width, strides);
}

/// Fills the padding along one axis with copies from the unpadded part, which starts at `before`.
void fill_border(Tensor& tensor, int64_t axis, int64_t before, const Ints& sources) {
  const AxisView view(tensor.shape(), axis);
  const size_t row_bytes = view.inner * size_of(tensor.dtype());
  for (int64_t at = 0; at < view.size; ++at) {
    const int64_t from = before + sources[at];
    for (int64_t outer = 0; from != at && outer < view.outer; ++outer) {
      std::byte* rows = tensor.mutable_data() + outer * view.size * row_bytes;
      std::memcpy(rows + at * row_bytes, rows + from * row_bytes, row_bytes);
    }
  }
}

}  // namespace

Types Reshape::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  if (element_count(shape) != element_count(inputs[0].shape)) fail("cannot give shape {}", hexcast::to_string(shape));
  return {{inputs[0].dtype, shape}};
}

void Reshape::evaluate(const Tensors& inputs, Tensors& outputs) { outputs[0].assign(inputs[0]); }

Types Transpose::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require(std::ranges::is_permutation(order, sequence(0, inputs[0].rank())), "each axis named once");
  return {{inputs[0].dtype, permuted(inputs[0].shape, order)}};
}

void Transpose::evaluate(const Tensors& inputs, Tensors& outputs) const {
  read_strided(inputs[0], permuted(dense_strides(inputs[0].shape()), order), 0, outputs[0].shape(), outputs[0]);
}

Types Slice::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  const Shape& shape = inputs[0].shape;
  require_each(size, inputs[0].rank(), 0, "sizes");
  require(begin.size() == shape.size() && step.size() == shape.size(), "a range for each axis");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t last = begin[axis] + (size[axis] - 1) * step[axis];
    const bool inside = std::min(begin[axis], last) >= 0 && std::max(begin[axis], last) < shape[axis];
    require(size[axis] == 0 || (inside && step[axis] != 0), "a range inside the tensor");
  }
  return {{inputs[0].dtype, size}};
}

void Slice::evaluate(const Tensors& inputs, Tensors& outputs) const {
  Ints strides = dense_strides(inputs[0].shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    offset += begin[axis] * strides[axis];
    strides[axis] *= step[axis];
  }
  read_strided(inputs[0], strides, offset, size, outputs[0]);
}

Types Tile::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require_each(repeats, inputs[0].rank(), 0, "repeats");
  Shape shape = inputs[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = element_count({shape[axis], repeats[axis]});
  return {{inputs[0].dtype, shape}};
}

void Tile::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Ints dense = dense_strides(inputs[0].shape());
  Shape shape;
  Ints strides;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    shape = joined(shape, {repeats[axis], inputs[0].shape()[axis]});
    strides = joined(strides, {0, dense[axis]});
  }
  read_strided(inputs[0], strides, 0, shape, outputs[0]);
}

Types Concat::infer(const Types& inputs) const {
  require(!inputs.empty(), "an input");
  int64_t total = 0;
  for (const Type& input : inputs) {
    require_axis(input, axis);
    require(input.dtype == inputs[0].dtype, "inputs of one type");
    require(with_item(input.shape, axis, 0) == with_item(inputs[0].shape, axis, 0), "equal sizes on the other axes");
    total += input.shape[axis];
  }
  return {{inputs[0].dtype, with_item(inputs[0].shape, axis, total)}};
}

void Concat::evaluate(const Tensors& inputs, Tensors& outputs) const {
  Ints corner(outputs[0].rank(), 0);
  for (const Tensor& input : inputs) {
    place(input, corner, outputs[0]);
    corner[axis] += input.shape()[axis];
  }
}

Ints Pad::sources(int64_t axis, int64_t size) const {
  Ints indices = sequence(-before[axis], size + after[axis]);
  for (int64_t& at : indices) {
    const int64_t edge = std::clamp<int64_t>(at, 0, size - 1);
    at = mode == Mode::Edge ? edge : 2 * edge - at;
  }
  return indices;
}

Types Pad::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require_each(before, inputs[0].rank(), 0, "widths");
  require_each(after, inputs[0].rank(), 0, "widths");
  Shape shape = inputs[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (mode != Mode::Constant) require(shape[axis] > 0, "a tensor that is not empty");
    if (mode == Mode::Reflect) require(std::max(before[axis], after[axis]) < shape[axis], "a border below the size");
    shape[axis] += before[axis] + after[axis];
  }
  return {{inputs[0].dtype, shape}};
}

void Pad::evaluate(const Tensors& inputs, Tensors& outputs) const {
  Tensor& output = outputs[0];
  read_strided(Tensor::full(output.dtype(), {}, value), {0}, 0, {output.size()}, output);
  place(inputs[0], before, output);
  if (mode == Mode::Constant) return;
  for (int64_t axis = 0; axis < output.rank(); ++axis) {
    fill_border(output, axis, before[axis], sources(axis, inputs[0].shape()[axis]));
  }
}

}  // namespace hexcast::ir
