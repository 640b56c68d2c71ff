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

/// A position in the kernel, and the input pixel that it reads.
struct KernelTap {
  int64_t index;
  int64_t source;
};

/// Returns the taps of an output pixel that fall on the input.
std::vector<KernelTap> taps_at(const Conv& conv, int64_t pixel, const Shape& kernel, const Shape& input_size,
                               const Shape& output_size) {
  Ints position(kernel.size());
  for (int64_t axis = std::ssize(kernel) - 1; axis >= 0; pixel /= output_size[axis--])
    position[axis] = pixel % output_size[axis];
  std::vector<KernelTap> taps;
  Ints tap(kernel.size(), 0);
  int64_t index = 0;
  do {
    if (const int64_t source = tap_source(conv, position, tap, input_size); source >= 0)
      taps.push_back({index, source});
    ++index;
  } while (next_index(tap, kernel));
  return taps;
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
  const std::span<const float> bias = inputs.size() == 3 ? inputs[2].values<float>() : std::span<const float>();
  const std::span<float> y = outputs[0].mutable_values<float>();
  const int64_t planes = outputs[0].shape()[0] * channels;
  const int64_t output_pixels = element_count(output_size);

  parallel_for(output_pixels, grain_for(planes * group_inputs * taps), [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const std::vector<KernelTap> sources = taps_at(*this, pixel, kernel, input_size, output_size);
      for (int64_t plane = 0; plane < planes; ++plane) {
        const int64_t channel = plane % channels;
        const int64_t group = channel / group_outputs;
        const float* first_plane = x.data() + (plane / channels * groups + group) * group_inputs * pixels;
        const int64_t first_filter =
            transposed ? group * group_inputs * group_outputs + channel % group_outputs : channel * group_inputs;
        const int64_t filter_step = transposed ? group_outputs : 1;
        double sum = bias.empty() ? 0 : bias[channel];
        for (const auto& [tap, source] : sources) {
          for (int64_t c = 0; c < group_inputs; ++c)
            sum += static_cast<double>(first_plane[c * pixels + source]) *
                   weights[(first_filter + c * filter_step) * taps + tap];
        }
        y[plane * output_pixels + pixel] = static_cast<float>(sum);
      }
    }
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
