#include "hexcast/ir/ops/elementwise.h"

#include "hexcast/base/parallel.h"
#include "hexcast/ir/ops/checks.h"

namespace hexcast::ir {
namespace {

Tensor expanded(const Tensor& tensor, const Shape& shape) {
  return Tensor::from_view(tensor.dtype(), tensor.bytes(), shape, broadcast_strides(tensor.shape(), shape), 0);
}

template <class Function>
void map_elements(const Tensor& input, Tensor& output, const Function& function) {
  std::vector<double> values = input.to_vector<double>();
  parallel_for(std::ssize(values), grain_for(1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) values[i] = function(values[i]);
  });
  output.assign(Tensor::of(output.shape(), values));
}

template <class T>
void map_pairs(const Tensors& inputs, Tensor& output, T (*function)(T, T)) {
  std::vector<T> left = expanded(inputs[0], output.shape()).to_vector<T>();
  const std::vector<T> right = expanded(inputs[1], output.shape()).to_vector<T>();
  for (size_t i = 0; i < left.size(); ++i) left[i] = function(left[i], right[i]);
  output.assign(Tensor::of(output.shape(), left));
}

Shape common_shape(const Types& inputs) {
  Shape shape = inputs.front().shape;
  for (const Type& input : inputs) {
    require(input.shape.size() == shape.size(), "inputs of one rank");
    shape = broadcast(shape, input.shape);
  }
  return shape;
}

}  // namespace

double floor_divide_reals(double a, double b) { return std::floor(a / b); }

int64_t floor_divide_integers(int64_t a, int64_t b) {
  if (b == 0) fail("an integer is divided by zero");
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return a / b - (rounded_up ? 1 : 0);
}

int64_t power_of_integers(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power_of_integers(base, exponent & 1) : 0;
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

Types Unary::infer(const Types& inputs) {
  require_inputs(inputs, 1, 1);
  return {{inputs[0].dtype, inputs[0].shape}};
}

void Unary::evaluate(const Tensors& inputs, Tensors& outputs) const {
  map_elements(inputs[0], outputs[0], function->apply);
}

Types Binary::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 2);
  const DType dtype = inputs[0].dtype;
  require(dtype == inputs[1].dtype, "inputs of one type");
  if (is_float(dtype)) require(function->on_reals != nullptr, "integer or boolean inputs");
  if (!is_float(dtype)) require(function->on_integers != nullptr, "float inputs");
  return {{function->gives_bool ? DType::Bool : dtype, common_shape(inputs)}};
}

void Binary::evaluate(const Tensors& inputs, Tensors& outputs) const {
  if (is_float(inputs[0].dtype())) {
    map_pairs(inputs, outputs[0], function->on_reals);
  } else {
    map_pairs(inputs, outputs[0], function->on_integers);
  }
}

Types Clamp::infer(const Types& inputs) {
  require_floats(inputs);
  return Unary::infer(inputs);
}

void Clamp::evaluate(const Tensors& inputs, Tensors& outputs) const {
  map_elements(inputs[0], outputs[0], [&](double x) { return std::min(std::max(x, min), max); });
}

Types Where::infer(const Types& inputs) {
  require_inputs(inputs, 3, 3);
  require(inputs[0].dtype == DType::Bool, "a boolean condition");
  require(inputs[1].dtype == inputs[2].dtype, "choices of one type");
  return {{inputs[1].dtype, common_shape(inputs)}};
}

void Where::evaluate(const Tensors& inputs, Tensors& outputs) {
  Tensor& output = outputs[0];
  const Tensor condition = expanded(inputs[0], output.shape());
  const Tensor chosen = expanded(inputs[1], output.shape());
  output.assign(expanded(inputs[2], output.shape()));
  visit_dtype(output.dtype(), [&]<class T>(T) {
    const std::span<const bool> flags = condition.values<bool>();
    const std::span<const T> from = chosen.values<T>();
    const std::span<T> to = output.mutable_values<T>();
    for (size_t i = 0; i < to.size(); ++i) to[i] = flags[i] ? from[i] : to[i];
  });
}

Types Cast::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  return {{to, inputs[0].shape}};
}

void Cast::evaluate(const Tensors& inputs, Tensors& outputs) { outputs[0].assign(inputs[0]); }

Types Requantize::infer(const Types& inputs) {
  require_floats(inputs);
  return Unary::infer(inputs);
}

void Requantize::evaluate(const Tensors& inputs, Tensors& outputs) { outputs[0].assign(inputs[0]); }

}  // namespace hexcast::ir
