#include "hexcast/ir/compose.h"

#include "hexcast/base/error.h"

namespace hexcast::ir {
namespace {

Var add_broadcasting(Op op, Vars inputs) {
  int64_t rank = 0;
  for (const Var input : inputs) rank = std::max(rank, input.rank());
  for (Var& input : inputs) input = with_rank(input, rank);
  return inputs.front().builder().add(std::move(op), inputs);
}

bool all_equal(const Ints& items, int64_t value) {
  return std::ranges::all_of(items, [&](int64_t item) { return item == value; });
}

}  // namespace

Var scalar_like(Var like, double value) { return full(like.builder(), like.dtype(), {}, value); }

Var full(Builder& builder, DType dtype, const Shape& shape, double value) {
  return builder.constant(Tensor::full(dtype, shape, value));
}

Var indices_of(Builder& builder, const Ints& indices) {
  return builder.constant(Tensor::of({std::ssize(indices)}, indices));
}

Var cast(Var x, DType dtype) { return x.dtype() == dtype ? x : x.builder().add(Cast{dtype}, {x}); }

Var requantize(Var x, const std::optional<Encoding>& encoding) {
  if (x.encoding() == encoding) return x;
  const Var result = x.builder().add(Requantize{}, {x});
  x.builder().set_encoding(result, encoding);
  return result;
}

Var reshape(Var x, Shape shape) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = element_count(x.shape()) / std::max<int64_t>(1, element_count(shape));
  }
  return shape == x.shape() ? x : x.builder().add(Reshape{std::move(shape)}, {x});
}

Var unsqueeze(Var x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + resolve_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Var squeeze(Var x, int64_t axis) {
  if (x.rank() == 0 || x.size(axis) != 1) return x;
  Shape shape = x.shape();
  shape.erase(shape.begin() + resolve_axis(axis, x.rank()));
  return reshape(x, shape);
}

Var with_rank(Var x, int64_t rank) {
  return rank <= x.rank() ? x : reshape(x, joined(Shape(rank - x.rank(), 1), x.shape()));
}

Var merge_axes(Var x, int64_t begin, int64_t end) {
  const Shape& shape = x.shape();
  return reshape(
      x, joined(joined(sub_list(shape, 0, begin), {element_count(shape, begin, end)}), sub_list(shape, end, x.rank())));
}

Var transpose(Var x, const Ints& order) {
  return order == sequence(0, x.rank()) ? x : x.builder().add(Transpose{order}, {x});
}

Var swap_axes(Var x, int64_t a, int64_t b) {
  if (x.rank() == 0) return x;
  Ints order = sequence(0, x.rank());
  std::swap(order[resolve_axis(a, x.rank())], order[resolve_axis(b, x.rank())]);
  return transpose(x, order);
}

Var move_axis(Var x, int64_t from, int64_t to) {
  if (x.rank() == 0) return x;
  from = resolve_axis(from, x.rank());
  Ints order = sequence(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolve_axis(to, x.rank()), from);
  return transpose(x, order);
}

Var narrow(Var x, int64_t axis, int64_t begin, int64_t size, int64_t step) {
  if (x.rank() == 0) fail("a scalar cannot be sliced");
  axis = resolve_axis(axis, x.rank());
  if (size <= 1) step = 1;
  if (begin == 0 && size == x.size(axis) && step == 1) return x;
  const Slice op = {with_item(Ints(x.rank(), 0), axis, begin), with_item(Ints(x.rank(), 1), axis, step),
                    with_item(x.shape(), axis, size)};
  return x.builder().add(op, {x});
}

Var select(Var x, int64_t axis, int64_t index) {
  return squeeze(narrow(x, axis, index < 0 ? index + x.size(axis) : index, 1), axis);
}

Var flip(Var x, int64_t axis) { return x.size(axis) <= 1 ? x : narrow(x, axis, x.size(axis) - 1, x.size(axis), -1); }

Var tile(Var x, const Ints& repeats) {
  x = with_rank(x, std::ssize(repeats));
  const Ints padded = joined(Ints(x.rank() - repeats.size(), 1), repeats);
  return all_equal(padded, 1) ? x : x.builder().add(Tile{padded}, {x});
}

Var broadcast_to(Var x, const Shape& shape) {
  if (broadcast(x.shape(), shape) != shape) {
    fail("shape {} does not expand to {}", hexcast::to_string(x.shape()), hexcast::to_string(shape));
  }
  x = with_rank(x, std::ssize(shape));
  Ints repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis) repeats.push_back(x.size(axis) == 1 ? shape[axis] : 1);
  return tile(x, repeats);
}

Var concat(const Vars& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  Vars filled = parts;
  std::erase_if(filled, [&](Var part) { return part.shape() == Shape{0} || part.size(axis) == 0; });
  if (filled.size() <= 1) return filled.empty() ? parts.front() : filled.front();
  return filled.front().builder().add(Concat{resolve_axis(axis, filled.front().rank())}, filled);
}

Var stack(const Vars& parts, int64_t axis) {
  Vars raised;
  for (const Var part : parts) raised.push_back(unsqueeze(part, axis));
  return concat(raised, axis);
}

Var pad(Var x, const Pad& op) {
  return all_equal(op.before, 0) && all_equal(op.after, 0) ? x : x.builder().add(op, {x});
}

Var gather(Var x, int64_t axis, Var indices) {
  return x.builder().add(Gather{resolve_axis(axis, x.rank())}, {x, indices});
}

Var overwrite(Var x, int64_t axis, const Ints& positions, Var updates) {
  const int64_t size = x.size(axis);
  if (positions.empty()) return x;
  for (const int64_t position : positions) {
    if (position < 0 || position >= size) fail("the index {} is out of range for size {}", position, size);
  }
  const int64_t first = positions.front();
  const int64_t end = first + std::ssize(positions);
  if (positions == sequence(first, end)) {
    return concat({narrow(x, axis, 0, first), updates, narrow(x, axis, end, size - end)}, axis);
  }
  Ints sources = sequence(0, size);
  for (int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = size + i;
  return gather(concat({x, updates}, axis), axis, indices_of(x.builder(), sources));
}

Var apply(const UnaryFunction& function, Var x) { return x.builder().add(Unary{&function}, {x}); }

Var apply(const BinaryFunction& function, Var a, Var b) { return add_broadcasting(Binary{&function}, {a, b}); }

Var apply(const BinaryFunction& function, Var a, double b) { return apply(function, a, scalar_like(a, b)); }

Var clamp(Var x, double min, double max) {
  if (is_float(x.dtype())) return x.builder().add(Clamp{std::min(min, max), max}, {x});
  if (std::isfinite(min)) x = apply(kMax, x, min);
  return std::isfinite(max) ? apply(kMin, x, max) : x;
}

Var where(Var condition, Var if_true, Var if_false) {
  return add_broadcasting(Where{}, {condition, if_true, if_false});
}

Var reduce(Reduce::Kind kind, Var x, Ints axes) {
  for (int64_t& axis : axes) axis = resolve_axis(axis, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return x.size(axis) == 1; });
  std::ranges::sort(axes);
  return axes.empty() ? x : x.builder().add(Reduce{kind, axes}, {x});
}

Var product_along(Var x, int64_t axis) {
  while (x.size(axis) > 1) {
    const int64_t half = x.size(axis) / 2;
    const Var pairs = narrow(x, axis, 0, half) * narrow(x, axis, half, half);
    x = concat({pairs, narrow(x, axis, 2 * half, x.size(axis) % 2)}, axis);
  }
  return x;
}

Var matmul(Var a, Var b) {
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), b.rank() == 1 ? -1 : -2);
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return a.builder().add(MatMul{}, {a, b});
  return add_broadcasting(MatMul{}, {a, b});
}

Var linear(Var x, Var weights, std::optional<Var> bias) {
  if (x.rank() == 1) return squeeze(linear(unsqueeze(x, 0), weights, bias), 0);
  Vars inputs = {x, weights};
  if (bias) inputs.push_back(*bias);
  return x.builder().add(MatMul{.transpose_b = true}, inputs);
}

}  // namespace hexcast::ir
