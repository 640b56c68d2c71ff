#include "hexcast/ir/ops/normalize.h"

#include <cmath>
#include <numeric>

#include "hexcast/ir/ops/checks.h"

namespace hexcast::ir {
namespace {

using Row = std::span<double>;

Types row_op_type(const Types& inputs, size_t count) {
  require_inputs(inputs, count, count);
  require_floats(inputs);
  require(inputs[0].rank() > 0, "an input with an axis");
  for (size_t i = 1; i < count; ++i) {
    require(inputs[i].shape == Shape{inputs[0].shape.back()}, "gain and bias of the last axis's size");
  }
  return {{DType::F32, inputs[0].shape}};
}

template <class Change>
void change_rows(const Tensor& input, Tensor& output, const Change& change) {
  std::vector<double> values = input.to_vector<double>();
  const size_t size = input.shape().back();
  for (size_t start = 0; start < values.size(); start += size) change(Row(&values[start], size));
  output.assign(Tensor::of(output.shape(), values));
}

void scale_to_unit_rms(Row row, double epsilon, const Tensor& gain) {
  const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
  const double rms = std::sqrt(squares / static_cast<double>(row.size()) + epsilon);
  for (size_t i = 0; i < row.size(); ++i) row[i] *= gain.values<float>()[i] / rms;
}

}  // namespace

Types Softmax::infer(const Types& inputs) { return row_op_type(inputs, 1); }

void Softmax::evaluate(const Tensors& inputs, Tensors& outputs) const {
  change_rows(inputs[0], outputs[0], [&](Row row) {
    const double peak = std::ranges::max(row);
    double sum = 0;
    for (const double x : row) sum += std::exp(x - peak);
    for (double& x : row) x = log ? x - peak - std::log(sum) : std::exp(x - peak) / sum;
  });
}

Types LayerNorm::infer(const Types& inputs) { return row_op_type(inputs, 3); }

void LayerNorm::evaluate(const Tensors& inputs, Tensors& outputs) const {
  change_rows(inputs[0], outputs[0], [&](Row row) {
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
    for (double& x : row) x -= mean;
    scale_to_unit_rms(row, epsilon, inputs[1]);
    for (size_t i = 0; i < row.size(); ++i) row[i] += inputs[2].values<float>()[i];
  });
}

Types RmsNorm::infer(const Types& inputs) { return row_op_type(inputs, 2); }

void RmsNorm::evaluate(const Tensors& inputs, Tensors& outputs) const {
  change_rows(inputs[0], outputs[0], [&](Row row) { scale_to_unit_rms(row, epsilon, inputs[1]); });
}

Types GroupNorm::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 3);
  require_floats(inputs);
  const Shape& shape = inputs[0].shape;
  require(shape.size() == 4 && groups > 0 && shape[1] % groups == 0, "an image whose channels divide by the groups");
  require(inputs[1].shape == Shape{shape[1]} && inputs[2].shape == Shape{shape[1]},
          "a gain and a bias for each channel");
  return {{DType::F32, shape}};
}

void GroupNorm::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape& shape = inputs[0].shape();
  const int64_t pixels = shape[2] * shape[3];
  const int64_t size = shape[1] / groups * pixels;
  const Tensor ones = Tensor::full(DType::F32, {size}, 1);
  LayerNorm{epsilon}.evaluate(
      {inputs[0].reshaped({shape[0] * groups, size}), ones, Tensor::full(DType::F32, {size}, 0)}, outputs);
  const std::span<float> values = outputs[0].mutable_values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / pixels % shape[1];
    values[i] = values[i] * inputs[1].values<float>()[channel] + inputs[2].values<float>()[channel];
  }
}

}  // namespace hexcast::ir
