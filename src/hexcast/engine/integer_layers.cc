// Chooses the layers that compute in integers, which processors multiply two or four times as fast as floats.

#include "hexcast/engine/step.h"
#include "hexcast/kernels/approximate_products.h"
#include "hexcast/kernels/integer_convolution.h"

namespace hexcast::engine {
namespace {

/// A linear layer is a convolution with one tap, along its rows.
kernels::WindowShape windows_of_layer(const ir::Graph& graph, const ir::Node& node) {
  const Shape& x = graph.type(node.inputs[0]).shape;
  if (const auto* conv = node.as<ir::Conv>())
    return windows_of(*conv, x, graph.type(node.inputs[1]).shape, graph.type(node.outputs[0]).shape);
  const int64_t rows = element_count(x, 0, std::ssize(x) - 1);
  return {1, x.back(), {rows}, {rows}, {1}, {1}, {0}, {1}};
}

Product bind_approximately(const kernels::WindowShape& shape, const Tensor& weights) {
  // In a smaller layer, rounding the input takes as long as it saves.
  constexpr int64_t kLeastSize = 64;
  constexpr int64_t kLeastProducts = 1 << 22;
  const int64_t rows = shape.batch * element_count(shape.output_size);
  const bool is_linear = weights.size() == weights.shape()[0] * shape.channels && element_count(shape.kernel) == 1 &&
                         element_count(shape.stride) == 1 && shape.input_size == shape.output_size;
  const bool is_large =
      std::min(weights.shape()[0], shape.channels) >= kLeastSize && rows * weights.size() >= kLeastProducts;
  return is_linear && is_large ? Product(kernels::ApproximateLinear(rows, weights)) : nullptr;
}

}  // namespace

bool is_symmetric_int8(const ir::Encoding& encoding) {
  const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
  return encoding.grid.storage == DType::I8 && std::ranges::all_of(encoding.zero_points, is_zero);
}

Product bind_integers(const ir::Graph& graph, const ir::Node& node, Weights kind) {
  if (!kernels::has_integer_gemm() || weight_channel_axis(graph, node) != 0) return nullptr;
  const ir::Value& weights = graph.values[node.inputs[1]];
  const kernels::WindowShape shape = windows_of_layer(graph, node);
  const int64_t groups = node.as<ir::Conv>() != nullptr ? node.as<ir::Conv>()->groups : 1;
  const bool is_depthwise = groups > 1 && groups == shape.channels;
  if (weights.data->size() == 0 || is_depthwise) return nullptr;

  const std::optional<ir::Encoding>& encoding = weights.type.encoding;
  if (!encoding) return kind == Weights::Approximate ? bind_approximately(shape, *weights.data) : nullptr;
  const std::optional<ir::Encoding>& input = graph.type(node.inputs[0]).encoding;
  if (!input || input->axis || input->grid.bits() > 16) return nullptr;
  if (!is_symmetric_int8(*encoding) || encoding->axis.value_or(0) != 0) return nullptr;

  const std::vector<float> scales =
      encoding->axis ? encoding->scales : std::vector(weights.type.shape[0], encoding->scale());
  const kernels::InputLevels levels = {input->scale(), input->grid.min - input->zero_point(),
                                       input->grid.max - input->zero_point()};
  return kernels::prepare_integer_convolution(shape, *weights.data, scales, groups, levels);
}

}  // namespace hexcast::engine
