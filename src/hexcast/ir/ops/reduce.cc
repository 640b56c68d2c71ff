#include "hexcast/ir/ops/reduce.h"

#include <array>

#include "hexcast/base/strided_copy.h"
#include "hexcast/ir/ops/checks.h"
#include "hexcast/ir/ops/elementwise.h"

namespace hexcast::ir {
namespace {

template <class T>
void reduce(const Tensor& input, T start, T (*combine)(T, T), T divisor, Tensor& output) {
  const std::vector<T> x = input.to_vector<T>();
  std::vector<T> y(output.size(), start);
  StridedPair rows(input.shape(), dense_strides(input.shape()), broadcast_strides(output.shape(), input.shape()));
  const StridedPair row = rows.take_axis(std::ssize(rows.shape) - 1);
  for (int64_t r = 0; r < element_count(rows.shape); ++r) {
    const auto [from, to] = rows.offsets(r);
    for (int64_t i = 0; i < row.shape[0]; ++i) {
      T& result = y[to + i * row.second[0]];
      result = combine(result, x[from + i]);
    }
  }
  for (T& result : y) result /= divisor;
  output.assign(Tensor::of(output.shape(), y));
}

template <class T>
void accumulate(const Tensor& input, int64_t axis, T (*add)(T, T), Tensor& output) {
  const AxisView view(input.shape(), axis);
  std::vector<T> values = input.to_vector<T>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i / view.inner % view.size > 0) values[i] = add(values[i], values[i - view.inner]);
  }
  output.assign(Tensor::of(output.shape(), values));
}

/// As in PyTorch, NaN is above every number.
bool is_above(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

}  // namespace

std::string_view Reduce::name() const {
  constexpr std::array kNames = {"sum", "mean", "amax", "amin"};
  return kNames.at(static_cast<size_t>(kind));
}

Types Reduce::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  if (kind == Kind::Mean) require_floats(inputs);
  require(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal{}) == axes.end(), "distinct axes");
  Shape shape = inputs[0].shape;
  for (const int64_t axis : axes) {
    require_axis(inputs[0], axis);
    shape[axis] = 1;
  }
  return {{inputs[0].dtype, shape}};
}

void Reduce::evaluate(const Tensors& inputs, Tensors& outputs) const {
  constexpr std::array kFunctions = {&kAdd, &kAdd, &kMax, &kMin};
  constexpr std::array kRealStarts = {0.0, 0.0, -kInfinity, kInfinity};
  constexpr std::array<int64_t, 4> kIntegerStarts = {0, 0, INT64_MIN, INT64_MAX};
  const auto k = static_cast<size_t>(kind);
  if (is_float(inputs[0].dtype())) {
    const int64_t count = kind == Kind::Mean ? element_count(permuted(inputs[0].shape(), axes)) : 1;
    reduce(inputs[0], kRealStarts.at(k), kFunctions.at(k)->on_reals, static_cast<double>(count), outputs[0]);
  } else {
    reduce(inputs[0], kIntegerStarts.at(k), kFunctions.at(k)->on_integers, int64_t{1}, outputs[0]);
  }
}

Types ArgReduce::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require_axis(inputs[0], axis);
  require(inputs[0].shape[axis] > 0, "an axis that is not empty");
  return {{DType::I64, with_item(inputs[0].shape, axis, 1)}};
}

void ArgReduce::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const AxisView view(inputs[0].shape(), axis);
  const std::vector<double> x = inputs[0].to_vector<double>();
  const double sign = largest ? 1 : -1;
  Ints best(outputs[0].size(), 0);
  for (int64_t i = 0; i < std::ssize(best); ++i) {
    const double* line = &x[i / view.inner * view.size * view.inner + i % view.inner];
    for (int64_t at = 1; at < view.size; ++at) {
      if (is_above(sign * line[at * view.inner], sign * line[best[i] * view.inner])) best[i] = at;
    }
  }
  outputs[0].assign(Tensor::of(outputs[0].shape(), best));
}

Types CumSum::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require_axis(inputs[0], axis);
  return {{inputs[0].dtype, inputs[0].shape}};
}

void CumSum::evaluate(const Tensors& inputs, Tensors& outputs) const {
  if (is_float(inputs[0].dtype())) {
    accumulate(inputs[0], axis, kAdd.on_reals, outputs[0]);
  } else {
    accumulate(inputs[0], axis, kAdd.on_integers, outputs[0]);
  }
}

Types TopK::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 1);
  require(inputs[0].rank() > 0 && k >= 0 && k <= inputs[0].shape.back(), "k of at most the size of the last axis");
  const Shape shape = with_item(inputs[0].shape, inputs[0].rank() - 1, k);
  return {{inputs[0].dtype, shape}, {DType::I64, shape}};
}

void TopK::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const int64_t size = inputs[0].shape().back();
  const std::vector<double> x = inputs[0].to_vector<double>();
  const size_t width = size_of(inputs[0].dtype());
  Ints indices;
  for (int64_t start = 0; start < std::ssize(x); start += size) {
    Ints order = sequence(start, start + size);
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return largest ? is_above(x[a], x[b]) : is_above(x[b], x[a]); });
    for (int64_t i = 0; i < k; ++i) {
      std::memcpy(outputs[0].mutable_data() + indices.size() * width, inputs[0].bytes().data() + order[i] * width,
                  width);
      indices.push_back(order[i] - start);
    }
  }
  outputs[1].assign(Tensor::of(outputs[1].shape(), indices));
}

}  // namespace hexcast::ir
