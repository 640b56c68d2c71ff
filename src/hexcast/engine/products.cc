#include "hexcast/base/parallel.h"
#include "hexcast/base/strided_copy.h"
#include "hexcast/engine/step.h"
#include "hexcast/kernels/convolution.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/sparse_product.h"

namespace hexcast::engine {
namespace {

Shape batch_of(const Shape& shape) { return sub_list(shape, 0, std::ssize(shape) - 2); }

Product bind_convolution(const ir::Conv& conv, const Shape& x, const Tensor& weights, const Shape& y) {
  const kernels::WindowShape shape = windows_of(conv, x, weights.shape(), y);
  if (conv.transposed) return kernels::prepare_transposed_convolution(shape, weights, conv.groups);
  return kernels::prepare_convolution(shape, weights, conv.groups);
}

Product bind_matmul(const ir::MatMul& op, const Shape& a, const Tensor& b, const Shape& y) {
  const int64_t depth = a.back();
  const int64_t columns = y.back();
  const int64_t depth_stride = op.transpose_b ? 1 : columns;
  const int64_t column_stride = op.transpose_b ? depth : 1;

  if (element_count(batch_of(b.shape())) == 1) {
    kernels::PackedMatrix packed(depth, columns);
    packed.pack(floats(b), depth_stride, column_stride);
    const int64_t rows = element_count(y, 0, std::ssize(y) - 1);
    return [=](const float* x, const kernels::Epilogue& epilogue, float* out) {
      kernels::gemm({x, rows}, packed, epilogue, out, columns);
    };
  }

  const Shape batch = batch_of(y);
  const StridedPair matrices(batch, broadcast_strides(batch_of(a), batch),
                             broadcast_strides(batch_of(b.shape()), batch));
  const int64_t rows = y[batch.size()];
  return [=](const float* x, const kernels::Epilogue& epilogue, float* out) {
    parallel_for(element_count(batch), grain_for(rows * columns), [&](int64_t begin, int64_t end) {
      kernels::PackedMatrix packed(depth, columns);
      for (int64_t i = begin; i < end; ++i) {
        const auto [a_matrix, b_matrix] = matrices.offsets(i);
        packed.pack(floats(b) + b_matrix * depth * columns, depth_stride, column_stride);
        kernels::Epilogue shifted = epilogue;
        if (shifted.residual != nullptr) shifted.residual += i * rows * columns;
        kernels::gemm({x + a_matrix * rows * depth, rows}, packed, shifted, out + i * rows * columns, columns);
      }
    });
  };
}

Product bind_weights(const ir::Op& op, const Shape& x, const Tensor& weights, const Shape& y) {
  if (const auto* conv = std::get_if<ir::Conv>(&op)) return bind_convolution(*conv, x, weights, y);
  return bind_matmul(std::get<ir::MatMul>(op), x, weights, y);
}

/// Whether the node is a matmul of two quantized activations with equal batch shapes, as in quantized attention.
/// Quantized values are always finite.
bool is_product_of_rounded_batches(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != ir::Op(ir::MatMul{}) || node.inputs.size() != 2 || graph.is_constant(node.inputs[1])) return false;
  const ir::Type& a = graph.type(node.inputs[0]);
  const ir::Type& b = graph.type(node.inputs[1]);
  // With more rows, packing the second operand repays more than skipping the empty part of a KV cache does.
  constexpr int64_t kMostRows = 128;
  return a.encoding && b.encoding && batch_of(a.shape) == batch_of(b.shape) && a.shape[a.rank() - 2] <= kMostRows;
}

void multiply_rounded_batches(const Tensors& inputs, Tensors& outputs) {
  const Shape& shape = outputs[0].shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t depth = inputs[0].shape().back();
  const int64_t columns = shape.back();
  const float* const a = floats(inputs[0]);
  const float* const b = floats(inputs[1]);
  float* const y = mutable_floats(outputs[0]);
  parallel_for(element_count(batch_of(shape)), grain_for(rows * columns), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      kernels::multiply_skipping_zeros(a + i * rows * depth, b + i * depth * columns, rows, depth, columns,
                                       y + i * rows * columns);
    }
  });
}

}  // namespace

kernels::WindowShape windows_of(const ir::Conv& conv, const Shape& x, const Shape& weights, const Shape& y) {
  const auto rank = std::ssize(x);
  return {x[0],
          x.back(),
          sub_list(x, 1, rank - 1),
          sub_list(y, 1, rank - 1),
          sub_list(weights, 2, rank),
          conv.stride,
          conv.padding,
          conv.dilation};
}

void prepare_product(const ir::Graph& graph, const ir::Node& node, const Tail& tail, Step& step, Product bound) {
  const bool has_tail = step.outputs != node.outputs;
  if (!has_tail && step.watch == nullptr && is_product_of_rounded_batches(graph, node)) {
    step.kernel = multiply_rounded_batches;
    return;
  }
  step.inputs = {node.inputs[0]};
  const auto add_input = [&](ir::ValueId id) {
    step.inputs.push_back(id);
    return step.inputs.size() - 1;
  };
  // These are positions among the step's inputs, where 0 means that there is no such input.
  const size_t weights = graph.is_constant(node.inputs[1]) ? 0 : add_input(node.inputs[1]);
  const size_t bias = node.inputs.size() == 3 ? add_input(node.inputs[2]) : 0;
  const size_t residual = tail.residual ? add_input(*tail.residual) : 0;

  const Shape& x_shape = graph.type(node.inputs[0]).shape;
  const Shape& y_shape = graph.type(node.outputs[0]).shape;
  if (!bound && weights == 0) bound = bind_weights(node.op, x_shape, graph.values[node.inputs[1]].reals(), y_shape);
  step.kernel = [=, op = node.op, watch = step.watch.get()](const Tensors& inputs, Tensors& outputs) {
    const auto optional = [&](size_t index) { return index == 0 ? nullptr : floats(inputs[index]); };
    const kernels::Epilogue epilogue = {optional(bias), optional(residual), static_cast<float>(tail.clamp.min),
                                        static_cast<float>(tail.clamp.max), watch};
    if (bound) {
      bound(floats(inputs[0]), epilogue, mutable_floats(outputs[0]));
    } else {
      bind_weights(op, x_shape, inputs[weights], y_shape)(floats(inputs[0]), epilogue, mutable_floats(outputs[0]));
    }
  };
}

}  // namespace hexcast::engine
