// Each `fast_path` gives a kernel for float inputs, or null to leave the node to its reference evaluation.

#include "hexcast/base/parallel.h"
#include "hexcast/base/strided_copy.h"
#include "hexcast/engine/step.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/kernels/stencil.h"

namespace hexcast::engine {
namespace {

struct Site {
  std::vector<Shape> inputs;
  Shape output;
  kernels::Watch* watch;
};

/// Writes the output in ranges of whole rows, on all threads, and shows each range to the watch.
template <class Function>
void fill(Tensor& output, int64_t row_length, kernels::Watch* watch, const Function& write) {
  parallel_for(output.size() / row_length, grain_for(row_length), [&](int64_t begin, int64_t end) {
    write(begin * row_length, end * row_length);
    if (watch != nullptr) watch->see(floats(output) + begin * row_length, (end - begin) * row_length);
  });
}

template <class Function>
Kernel over_elements(const Site& site, Function function) {
  return [=, watch = site.watch](const Tensors& inputs, Tensors& outputs) {
    fill(outputs[0], 1, watch, [&](int64_t begin, int64_t end) {
      function(floats(inputs[0]) + begin, end - begin, mutable_floats(outputs[0]) + begin);
    });
  };
}

template <class Function>
Kernel over_rows(const Site& site, Function function) {
  return [=, watch = site.watch](const Tensors& inputs, Tensors& outputs) {
    const int64_t length = outputs[0].shape().back();
    fill(outputs[0], length, watch, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; at += length) {
        function(inputs, floats(inputs[0]) + at, length, mutable_floats(outputs[0]) + at);
      }
    });
  };
}

Kernel fast_path(const auto&, const Site&) { return nullptr; }

Kernel fast_path(const ir::Unary& op, const Site& site) {
  const kernels::UnaryKernel kernel = kernels::find_unary(op.name());
  return kernel != nullptr ? over_elements(site, kernel) : nullptr;
}

Kernel fast_path(const ir::Clamp& op, const Site& site) {
  return over_elements(site, [op](const float* x, int64_t count, float* y) {
    kernels::clamp(x, count, static_cast<float>(op.min), static_cast<float>(op.max), y);
  });
}

Kernel fast_path(const ir::Binary& op, const Site& site) {
  const kernels::BinaryKernel kernel = kernels::find_binary(op.name());
  if (kernel == nullptr) return nullptr;
  StridedPair rows(site.output, broadcast_strides(site.inputs[0], site.output),
                   broadcast_strides(site.inputs[1], site.output));
  const StridedPair row = rows.take_axis(std::ssize(rows.shape) - 1);
  return [=, watch = site.watch](const Tensors& inputs, Tensors& outputs) {
    const float* a = floats(inputs[0]);
    const float* b = floats(inputs[1]);
    float* y = mutable_floats(outputs[0]);
    fill(outputs[0], 1, watch, [&](int64_t at, int64_t end) {
      while (at < end) {
        const auto [a_row, b_row] = rows.offsets(at / row.shape[0]);
        const int64_t column = at % row.shape[0];
        const int64_t count = std::min(row.shape[0] - column, end - at);
        kernel(a + a_row + column * row.first[0], row.first[0], b + b_row + column * row.second[0], row.second[0],
               count, y + at);
        at += count;
      }
    });
  };
}

Kernel fast_path(const ir::Softmax& op, const Site& site) {
  return over_rows(
      site, [op](const Tensors&, const float* x, int64_t count, float* y) { kernels::softmax(x, count, op.log, y); });
}

Kernel normalization(const Site& site, double epsilon) {
  return over_rows(site, [epsilon](const Tensors& inputs, const float* x, int64_t count, float* y) {
    const float* bias = inputs.size() == 3 ? floats(inputs[2]) : nullptr;
    kernels::normalize(x, count, floats(inputs[1]), bias, static_cast<float>(epsilon), y);
  });
}

Kernel fast_path(const ir::LayerNorm& op, const Site& site) { return normalization(site, op.epsilon); }

Kernel fast_path(const ir::RmsNorm& op, const Site& site) { return normalization(site, op.epsilon); }

/// Returns 1 / (the number of taps that count) for each window of one image.
std::vector<float> averaging_factors(const ir::Pool& op, const kernels::WindowShape& shape) {
  std::vector<float> factors;
  Ints position(op.kernel.size(), 0);
  do {
    int64_t taps = 1;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const int64_t margin = op.count_padding ? op.padding[axis] : 0;
      const int64_t first = position[axis] * op.stride[axis] - op.padding[axis];
      taps *= std::min(first + op.kernel[axis], shape.input_size[axis] + margin) - std::max(first, -margin);
    }
    factors.push_back(1 / static_cast<float>(taps));
  } while (next_index(position, shape.output_size));
  return factors;
}

Kernel fast_path(const ir::Pool& op, const Site& site) {
  if (!op.channels_last) return nullptr;
  const Shape& x = site.inputs[0];
  const auto spatial = [](const Shape& shape) { return sub_list(shape, 1, std::ssize(shape) - 1); };
  const kernels::Windows windows(
      {x[0], x.back(), spatial(x), spatial(site.output), op.kernel, op.stride, op.padding, Ints(op.kernel.size(), 1)});
  if (op.kind == ir::Pool::Kind::Max) {
    return [=](const Tensors& inputs, Tensors& outputs) {
      kernels::max_pool(windows, floats(inputs[0]), mutable_floats(outputs[0]));
    };
  }
  return [=, factors = averaging_factors(op, windows.shape())](const Tensors& inputs, Tensors& outputs) {
    kernels::sum_pool(windows, floats(inputs[0]), factors, mutable_floats(outputs[0]));
  };
}

Kernel fast_path(const ir::Resize& op, const Site& site) {
  if (!op.channels_last) return nullptr;
  const Shape x = site.inputs[0];
  const int64_t channels = x[3];
  const int64_t line = x[2] * channels;
  const std::vector<ir::Resize::Blend> rows = op.blends(x[1], op.size[0]);
  const std::vector<ir::Resize::Blend> columns = op.blends(x[2], op.size[1]);
  return [=](const Tensors& inputs, Tensors& outputs) {
    parallel_for(x[0] * op.size[0], grain_for(op.size[1] * channels), [&](int64_t begin, int64_t end) {
      std::vector<float> mixed(line);
      float* y = mutable_floats(outputs[0]) + begin * op.size[1] * channels;
      for (int64_t i = begin; i < end; ++i) {
        const float* image = floats(inputs[0]) + i / op.size[0] * x[1] * line;
        const ir::Resize::Blend& row = rows[i % op.size[0]];
        kernels::blend_rows(image + row.low * line, image + row.high * line, row.weight, line, mixed.data());
        for (const ir::Resize::Blend& column : columns) {
          kernels::blend_rows(&mixed[column.low * channels], &mixed[column.high * channels], column.weight, channels,
                              y);
          y += channels;
        }
      }
    });
  };
}

Kernel fast_path(const ir::Reduce& op, const Site& site) {
  const Shape& x = site.inputs[0];
  const bool adds = op.kind == ir::Reduce::Kind::Sum || op.kind == ir::Reduce::Kind::Mean;
  if (!adds || op.axes != sequence(op.axes.front(), op.axes.back() + 1)) return nullptr;
  const int64_t size = element_count(x, op.axes.front(), op.axes.back() + 1);
  const int64_t inner = element_count(x, op.axes.back() + 1, std::ssize(x));
  const float divisor = op.kind == ir::Reduce::Kind::Mean ? static_cast<float>(size) : 1;
  return [=, rows = sequence(0, inner == 1 ? 0 : size)](const Tensors& inputs, Tensors& outputs) {
    float* y = mutable_floats(outputs[0]);
    parallel_for(outputs[0].size() / inner, grain_for(size * inner), [&](int64_t begin, int64_t end) {
      for (int64_t outer = begin; outer < end; ++outer) {
        const float* block = floats(inputs[0]) + outer * size * inner;
        if (inner == 1) {
          y[outer] = kernels::sum(block, size);
        } else {
          kernels::sum_rows(block, rows, inner, {}, y, outer * inner);
        }
      }
    });
    kernels::find_binary("div")(y, 1, &divisor, 0, outputs[0].size(), y);
  };
}

}  // namespace

Kernel prepare_kernel(const ir::Graph& graph, const ir::Node& node, kernels::Watch* watch) {
  Site site = {{}, graph.type(node.outputs[0]).shape, watch};
  for (const ir::ValueId id : node.inputs) site.inputs.push_back(graph.type(id).shape);
  if (graph.type(node.inputs[0]).dtype == DType::F32 && element_count(site.output) > 0) {
    if (Kernel kernel = std::visit([&](const auto& op) { return fast_path(op, site); }, node.op)) return kernel;
  }
  return [op = node.op](const Tensors& inputs, Tensors& outputs) { ir::evaluate(op, inputs, outputs); };
}

}  // namespace hexcast::engine
