#include "hexcast/ir/ops/spatial.h"

#include <cmath>

#include "hexcast/ir/ops/checks.h"
#include "hexcast/ir/ops/elementwise.h"

namespace hexcast::ir {
namespace {

float pool_window(const Pool& pool, const float* plane, const Shape& size, const Ints& position) {
  const bool is_max = pool.kind == Pool::Kind::Max;
  double result = is_max ? -kInfinity : 0;
  int64_t divisor = 0;
  Ints tap(size.size(), 0);
  do {
    int64_t flat = 0;
    bool inside = true;
    bool within_padding = true;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const int64_t at = position[axis] * pool.stride[axis] + tap[axis] - pool.padding[axis];
      inside = inside && at >= 0 && at < size[axis];
      within_padding = within_padding && at < size[axis] + pool.padding[axis];
      flat = flat * size[axis] + at;
    }
    if (inside) result = is_max ? kMax.on_reals(result, plane[flat]) : result + plane[flat];
    if (pool.count_padding ? within_padding : inside) ++divisor;
  } while (next_index(tap, pool.kernel));
  return static_cast<float>(is_max ? result : result / static_cast<double>(divisor));
}

const Shape& image_shape(const Types& inputs) {
  require_inputs(inputs, 1, 1);
  require(inputs[0].rank() == 4, "an input of rank 4");
  return inputs[0].shape;
}

}  // namespace

int64_t pooled_size(int64_t size, int64_t span, int64_t stride, int64_t padding, bool ceil_mode) {
  require(stride > 0, "a positive stride");
  const int64_t room = size + 2 * padding - span + (ceil_mode ? stride - 1 : 0);
  require(size > 0 && room >= 0, "an input at least as large as the window");
  const int64_t windows = room / stride + 1;
  const bool last_starts_in_padding = (windows - 1) * stride >= size + padding;
  return ceil_mode && last_starts_in_padding ? windows - 1 : windows;
}

Types Pool::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require_floats(inputs);
  const int64_t axes = inputs[0].rank() - 2;
  require(axes == 2 || axes == 3, "an input of rank 4 or 5");
  require_each(kernel, axes, 1, "window sizes");
  require_each(stride, axes, 1, "strides");
  require_each(padding, axes, 0, "paddings");
  Shape shape = inputs[0].shape;
  for (int64_t axis = 0; axis < axes; ++axis) {
    require(2 * padding[axis] <= kernel[axis], "a padding of at most half the window");
    shape[axis + 2] = pooled_size(shape[axis + 2], kernel[axis], stride[axis], padding[axis], ceil_mode);
  }
  return {{DType::F32, shape}};
}

void Pool::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape input_size = sub_list(inputs[0].shape(), 2, inputs[0].rank());
  const Shape output_size = sub_list(outputs[0].shape(), 2, outputs[0].rank());
  const float* plane = inputs[0].values<float>().data();
  Ints position(output_size.size(), 0);
  for (float& result : outputs[0].mutable_values<float>()) {
    result = pool_window(*this, plane, input_size, position);
    if (!next_index(position, output_size)) plane += element_count(input_size);
  }
}

std::vector<Resize::Blend> Resize::blends(int64_t input_size, int64_t output_size) const {
  // PyTorch computes the source positions in single precision, so this code does too.
  const auto from = static_cast<float>(input_size);
  const auto to = static_cast<float>(output_size);
  std::vector<Blend> result;
  for (int64_t i = 0; i < output_size; ++i) {
    const auto index = static_cast<float>(i);
    float source = 0;
    if (mode == Mode::Nearest) {
      source = std::floor(index * (from / to));
    } else if (!align_corners) {
      source = std::max(0.0F, (index + 0.5F) * (from / to) - 0.5F);
    } else if (output_size > 1) {
      source = index * ((from - 1) / (to - 1));
    }
    const int64_t low = std::min(static_cast<int64_t>(source), input_size - 1);
    const float weight = source - static_cast<float>(low);
    result.push_back({low, weight > 0 ? std::min(low + 1, input_size - 1) : low, weight});
  }
  return result;
}

Types Resize::infer(const Types& inputs) const {
  const Shape& shape = image_shape(inputs);
  require_floats(inputs);
  require_each(size, 2, 1, "sizes");
  require(shape[2] > 0 && shape[3] > 0, "an image that is not empty");
  return {{DType::F32, {shape[0], shape[1], size[0], size[1]}}};
}

void Resize::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape& shape = inputs[0].shape();
  const std::vector<Blend> rows = blends(shape[2], size[0]);
  const std::vector<Blend> columns = blends(shape[3], size[1]);
  float* y = outputs[0].mutable_values<float>().data();
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    const auto along_row = [&](int64_t row, const Blend& column) {
      const float* x = &inputs[0].values<float>()[(plane * shape[2] + row) * shape[3]];
      return std::lerp(x[column.low], x[column.high], column.weight);
    };
    for (const Blend& row : rows) {
      for (const Blend& column : columns) {
        *y++ = std::lerp(along_row(row.low, column), along_row(row.high, column), row.weight);
      }
    }
  }
}

Types DepthToSpace::infer(const Types& inputs) const {
  const Shape& shape = image_shape(inputs);
  require(block > 0 && shape[1] % element_count({block, block}) == 0, "channels that divide by the factor squared");
  return {{inputs[0].dtype, {shape[0], shape[1] / (block * block), shape[2] * block, shape[3] * block}}};
}

void DepthToSpace::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape& shape = inputs[0].shape();
  const int64_t planes = shape[0] * outputs[0].shape()[1];
  outputs[0].assign(inputs[0].reshaped({planes, block, block, shape[2], shape[3]}).transposed({0, 3, 1, 4, 2}));
}

Types SpaceToDepth::infer(const Types& inputs) const {
  const Shape& shape = image_shape(inputs);
  require(block > 0 && shape[2] % block == 0 && shape[3] % block == 0, "an image that divides by the factor");
  return {{inputs[0].dtype, {shape[0], shape[1] * block * block, shape[2] / block, shape[3] / block}}};
}

void SpaceToDepth::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape& shape = outputs[0].shape();
  const int64_t planes = shape[0] * inputs[0].shape()[1];
  outputs[0].assign(inputs[0].reshaped({planes, shape[2], block, shape[3], block}).transposed({0, 2, 4, 1, 3}));
}

Types ChannelShuffle::infer(const Types& inputs) const {
  const Shape& shape = image_shape(inputs);
  require(groups > 0 && shape[1] % groups == 0, "channels that divide by the groups");
  return {{inputs[0].dtype, shape}};
}

void ChannelShuffle::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape& shape = inputs[0].shape();
  const Tensor grouped = inputs[0].reshaped({shape[0], groups, shape[1] / groups, shape[2] * shape[3]});
  outputs[0].assign(grouped.transposed({0, 2, 1, 3}));
}

}  // namespace hexcast::ir
