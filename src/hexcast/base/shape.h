#pragma once

#include <cstdint>
#include <vector>

namespace hexcast {

/// Sizes, strides, axes and permutations are all short lists of integers.
using Ints = std::vector<int64_t>;
using Shape = Ints;

/// Fails on a negative size or an overflow.
int64_t element_count(const Shape& shape);

/// The product of the sizes of axes [begin, end).
int64_t element_count(const Shape& shape, int64_t begin, int64_t end);

/// Returns the strides of a contiguous row-major tensor, in elements.
Ints dense_strides(const Shape& shape);

/// NumPy's broadcasting. Fails if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);

/// Strides that read a dense tensor of shape `from` as if it had been broadcast to `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);

/// begin, begin + 1, ..., end - 1
Ints sequence(int64_t begin, int64_t end);
Ints sub_list(const Ints& items, int64_t begin, int64_t end);
Ints joined(Ints first, const Ints& second);
Ints with_item(Ints items, int64_t index, int64_t value);

/// result[i] = items[order[i]]
Ints permuted(const Ints& items, const Ints& order);
Ints inverse(const Ints& order);

/// Steps `index` to the next position in row-major order. Returns false once it wraps round.
bool next_index(Ints& index, const Shape& shape);

/// A tensor seen as [outer, size, inner] around one axis.
struct AxisView {
  AxisView(const Shape& shape, int64_t axis);
  Shape shape() const { return {outer, size, inner}; }
  int64_t outer;
  int64_t size;
  int64_t inner;
};

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace hexcast
