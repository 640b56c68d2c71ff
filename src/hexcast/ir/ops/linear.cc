#include "hexcast/ir/ops/linear.h"

#include "hexcast/base/parallel.h"
#include "hexcast/base/strided_copy.h"
#include "hexcast/ir/ops/checks.h"

namespace hexcast::ir {
namespace {

void require_bias(const Types& inputs, int64_t channels) {
  if (inputs.size() == 3) require(inputs[2].shape == Shape{channels}, "one bias for each output channel");
}

/// Returns the flat input position that a kernel tap reads for an output position, or -1 if it reads none.
int64_t tap_source(const Conv& conv, const Ints& position, const Ints& tap, const Shape& input_size) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const int64_t reach = tap[axis] * conv.dilation[axis] - conv.padding[axis];
    int64_t at = position[axis] * conv.stride[axis] + reach;
    if (conv.transposed) {
      if ((position[axis] - reach) % conv.stride[axis] != 0) return -1;
      at = (position[axis] - reach) / conv.stride[axis];
    }
    if (at < 0 || at >= input_size[axis]) return -1;
    flat = flat * input_size[axis] + at;
  }
  return flat;
}

}  // namespace

Types Conv::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  require_floats(inputs);
  const Shape& x = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  require((x.size() == 4 || x.size() == 5) && weights.size() == x.size(), "input and weights of rank 4 or 5");
  const int64_t axes = inputs[0].rank() - 2;
  require_each(stride, axes, 1, "strides");
  require_each(padding, axes, 0, "paddings");
  require_each(dilation, axes, 1, "dilations");
  require_each(weights, axes + 2, 1, "weight sizes");
  if (transposed) require_each(output_padding, axes, 0, "output paddings");
  require(groups > 0 && weights[0] % groups == 0, "groups that divide the channels");
  require(x[1] == (transposed ? weights[0] : weights[1] * groups), "as many input channels as the weights have");

  Shape shape = {x[0], transposed ? weights[1] * groups : weights[0]};
  require_bias(inputs, shape[1]);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t overhang = dilation[axis] * (weights[axis + 2] - 1) - 2 * padding[axis];
    const int64_t last = x[axis + 2] - 1;
    const int64_t span = transposed ? last * stride[axis] + overhang + output_padding[axis] : last - overhang;
    require(span >= 0, "an input at least as large as the kernel");
    shape.push_back((transposed ? span : span / stride[axis]) + 1);
  }
  return {{DType::F32, shape}};
}

void Conv::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const auto spatial = [](const Tensor& tensor) { return sub_list(tensor.shape(), 2, tensor.rank()); };
  const Shape input_size = spatial(inputs[0]);
  const Shape kernel = spatial(inputs[1]);
  const Shape output_size = spatial(outputs[0]);
  const int64_t pixels = element_count(input_size);
  const int64_t taps = element_count(kernel);
  const int64_t channels = outputs[0].shape()[1];
  const int64_t group_inputs = inputs[0].shape()[1] / groups;
  const int64_t group_outputs = channels / groups;
  const std::span<const float> x = inputs[0].values<float>();
  const std::span<const float> weights = inputs[1].values<float>();

  parallel_for(outputs[0].shape()[0] * channels, 1, [&](int64_t plane, int64_t) {
    const int64_t channel = plane % channels;
    const int64_t group = channel / group_outputs;
    const float* first_plane = &x[(plane / channels * groups + group) * group_inputs * pixels];
    float* y = &outputs[0].mutable_values<float>()[plane * element_count(output_size)];
    Ints position(kernel.size(), 0);
    Ints tap(kernel.size(), 0);
    do {
      double sum = inputs.size() == 3 ? inputs[2].values<float>()[channel] : 0;
      for (int64_t t = 0; t < taps; ++t, next_index(tap, kernel)) {
        const int64_t source = tap_source(*this, position, tap, input_size);
        for (int64_t c = 0; source >= 0 && c < group_inputs; ++c) {
          const int64_t filter = transposed ? (group * group_inputs + c) * group_outputs + channel % group_outputs
                                            : channel * group_inputs + c;
          sum += static_cast<double>(first_plane[c * pixels + source]) * weights[filter * taps + t];
        }
      }
      *y++ = static_cast<float>(sum);
    } while (next_index(position, output_size));
  });
}

Types MatMul::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  require_floats(inputs);
  const Type& a = inputs[0];
  const Type& b = inputs[1];
  require(a.rank() >= 2 && (b.rank() == 2 || b.rank() == a.rank()), "matrices with matching batch axes");
  const int64_t depth = b.shape[b.rank() - (transpose_b ? 1 : 2)];
  const int64_t columns = b.shape[b.rank() - (transpose_b ? 2 : 1)];
  require(a.shape.back() == depth, "equal inner sizes");
  require_bias(inputs, columns);
  const Shape batch = broadcast(sub_list(a.shape, 0, a.rank() - 2), sub_list(b.shape, 0, b.rank() - 2));
  return {{DType::F32, joined(batch, {a.shape[a.rank() - 2], columns})}};
}

void MatMul::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const auto batch_of = [](const Tensor& tensor) { return sub_list(tensor.shape(), 0, tensor.rank() - 2); };
  const Shape batch = batch_of(outputs[0]);
  const StridedPair matrices(batch, broadcast_strides(batch_of(inputs[0]), batch),
                             broadcast_strides(batch_of(inputs[1]), batch));
  const int64_t rows = outputs[0].shape()[batch.size()];
  const int64_t columns = outputs[0].shape().back();
  const int64_t depth = inputs[0].shape().back();
  const std::span<float> y = outputs[0].mutable_values<float>();

  parallel_for(element_count(batch) * rows, 1, [&](int64_t row, int64_t) {
    const auto [a_matrix, b_matrix] = matrices.offsets(row / rows);
    const float* a = inputs[0].values<float>().data() + (a_matrix * rows + row % rows) * depth;
    const float* b = inputs[1].values<float>().data() + b_matrix * depth * columns;
    for (int64_t column = 0; column < columns; ++column) {
      double sum = inputs.size() == 3 ? inputs[2].values<float>()[column] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += static_cast<double>(a[k]) * b[transpose_b ? column * depth + k : k * columns + column];
      }
      y[row * columns + column] = static_cast<float>(sum);
    }
  });
}

}  // namespace hexcast::ir
