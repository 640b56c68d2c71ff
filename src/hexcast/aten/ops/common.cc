#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {

DType common_type(Var a, Var b) {
  if (is_float(a.dtype()) || is_float(b.dtype())) return DType::F32;
  if (a.dtype() == b.dtype() || b.dtype() == DType::Bool) return a.dtype();
  if (a.dtype() == DType::Bool) return b.dtype();
  // A number or a tensor of rank 0 does not widen the integers of a larger tensor.
  if ((a.rank() == 0) != (b.rank() == 0)) return a.rank() == 0 ? b.dtype() : a.dtype();
  return DType::I64;
}

Var combine(const BinaryFunction& function, Var a, Var b) {
  const DType dtype = common_type(a, b);
  return apply(function, cast(a, dtype), cast(b, dtype));
}

Var to_bool(Var x) { return x.dtype() == DType::Bool ? x : apply(kNotEqual, x, 0); }

Var logical_not(Var x) { return x.dtype() == DType::Bool ? apply(kNot, x) : apply(kEqual, x, 0); }

Var power(Var x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (!is_float(x.dtype())) return apply(kPow, x, exponent);
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return apply(kRsqrt, x);
  return exponent == -1 ? 1 / x : apply(kPow, x, exponent);
}

Var two_to_the(Call& call) {
  const Var shift = cast(call.tensor("other"), call.result_type());
  return apply(kPow, scalar_like(shift, 2), shift);
}

Var log_add_exp(Var a, Var b) {
  // The difference of two equal infinities, as of two masked scores, is NaN.
  const Var gap = fill_where(abs(a - b), apply(kEqual, a, b), 0);
  return apply(kMax, a, b) + log(exp(-gap) + 1);
}

Var fill_where(Var x, Var mask, double value) { return where(mask, scalar_like(x, value), x); }

Var softmax(Var x, int64_t axis, bool log) {
  const Var transposed = swap_axes(with_rank(to_float(x), 1), axis, -1);
  return reshape(swap_axes(x.builder().add(Softmax{log}, {transposed}), axis, -1), x.shape());
}

Var vector_norm(Var x, double order, const Ints& axes) {
  if (std::isinf(order)) return reduce(order > 0 ? Reduce::Kind::Max : Reduce::Kind::Min, abs(x), axes);
  if (order == 0) return reduce(Reduce::Kind::Sum, to_float(to_bool(x)), axes);
  return power(reduce(Reduce::Kind::Sum, power(order == 2 ? x : abs(x), order), axes), 1 / order);
}

Var per_channel(Var values, int64_t rank) {
  return reshape(values, joined({-1}, Ints(std::max<int64_t>(rank - 2, 0), 1)));
}

Var diagonal(Var x, int64_t offset, int64_t first_axis, int64_t second_axis) {
  const Ints pair = {resolve_axis(first_axis, x.rank()), resolve_axis(second_axis, x.rank())};
  Ints order = sequence(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return axis == pair[0] || axis == pair[1]; });
  x = transpose(x, joined(order, pair));
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const int64_t columns = x.size(-1);
  const int64_t length = std::max<int64_t>(0, std::min(x.size(-2) - row, columns - column));
  return narrow(merge_axes(x, x.rank() - 2, x.rank()), -1, row * columns + column, length, columns + 1);
}

Var pad_like_torch(Var x, const Ints& widths, std::string_view mode, double value) {
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank())
    fail("its padding widths do not fit the tensor's rank");
  Pad op = {Ints(x.rank(), 0), Ints(x.rank(), 0), Pad::Mode::Constant, value};
  if (mode == "reflect") op.mode = Pad::Mode::Reflect;
  if (mode == "replicate") op.mode = Pad::Mode::Edge;
  const auto for_each_pair = [&](const auto& work) {
    for (int64_t i = 0; i < std::ssize(widths) / 2; ++i) work(x.rank() - 1 - i, widths[2 * i], widths[2 * i + 1]);
  };
  const auto crop = [&](int64_t axis, int64_t before, int64_t after) {
    const int64_t begin = std::max<int64_t>(-before, 0);
    x = narrow(x, axis, begin, x.size(axis) - begin + std::min<int64_t>(after, 0));
  };
  if (mode == "circular") for_each_pair(crop);
  for_each_pair([&](int64_t axis, int64_t before, int64_t after) {
    op.before[axis] = before = std::max<int64_t>(before, 0);
    op.after[axis] = after = std::max<int64_t>(after, 0);
    if (mode == "circular")
      x = concat({narrow(x, axis, x.size(axis) - before, before), x, narrow(x, axis, 0, after)}, axis);
  });
  if (mode == "circular") return x;
  x = pad(x, op);
  for_each_pair(crop);
  return x;
}

Var lower_triangle(Builder& builder, int64_t rows, int64_t columns, int64_t offset) {
  const Var row = unsqueeze(indices_of(builder, sequence(offset, rows + offset)), 1);
  return apply(kLessEqual, indices_of(builder, sequence(0, columns)), row);
}

Var resample(Var x, int64_t axis, const Taps& taps) {
  size_t most = 1;
  for (const std::vector<Tap>& each : taps) most = std::max(most, each.size());
  Ints indices;
  std::vector<float> weights;
  for (const std::vector<Tap>& each : taps) {
    for (size_t i = 0; i < most; ++i) {
      indices.push_back(each.at(i < each.size() ? i : 0).index);
      weights.push_back(i < each.size() ? static_cast<float>(each[i].weight) : 0);
    }
  }
  const bool only_picks = std::ranges::all_of(weights, [](float weight) { return weight == 1; }) && most == 1;
  if (only_picks && indices == sequence(0, x.size(axis))) return x;
  const Var picked = gather(x, axis, indices_of(x.builder(), indices));
  if (only_picks) return picked;

  const AxisView view(x.shape(), resolve_axis(axis, x.rank()));
  const Shape grouped = {std::ssize(taps), static_cast<int64_t>(most), 1};
  const Var parts = reshape(picked, {view.outer, grouped[0], grouped[1], view.inner});
  const Var sums = reduce(Reduce::Kind::Sum, parts * x.builder().constant(Tensor::of(grouped, weights)), {2});
  return reshape(sums, with_item(x.shape(), resolve_axis(axis, x.rank()), grouped[0]));
}

int64_t spatial_axes_of(const Call& call) { return call.name().at(call.name().find_first_of("123")) - '0'; }

Var as_images(Var x, int64_t spatial_axes, const std::function<Var(Var)>& work) {
  const bool lacks_batch = x.rank() == spatial_axes + 1;
  if (lacks_batch) x = unsqueeze(x, 0);
  x = spatial_axes == 1 ? squeeze(work(unsqueeze(x, 2)), 2) : work(x);
  return lacks_batch ? squeeze(x, 0) : x;
}

Ints with_height(const Ints& values, int64_t height) { return values.size() == 1 ? joined({height}, values) : values; }

}  // namespace hexcast::aten
