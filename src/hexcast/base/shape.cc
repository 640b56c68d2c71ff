#include "hexcast/base/shape.h"

#include <algorithm>
#include <numeric>

#include "hexcast/base/error.h"

namespace hexcast {
namespace {

[[noreturn]] void fail_as_impossible(const Shape& shape) { fail("{} is not a valid shape", to_string(shape)); }

}  // namespace

int64_t element_count(const Shape& shape) { return element_count(shape, 0, std::ssize(shape)); }

int64_t element_count(const Shape& shape, int64_t begin, int64_t end) {
  // The limit is far beyond any memory, yet small enough that a size in bytes cannot overflow.
  constexpr int64_t kLimit = int64_t{1} << 48;
  int64_t count = 1;
  bool is_empty = false;
  for (int64_t axis = begin; axis < end; ++axis) {
    // The limit holds for the other axes of an empty shape too, as its strides are their products.
    if (shape[axis] == 0) {
      is_empty = true;
    } else if (shape[axis] < 0 || __builtin_mul_overflow(count, shape[axis], &count) || count > kLimit) {
      fail_as_impossible(shape);
    }
  }
  return is_empty ? 0 : count;
}

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    if (__builtin_mul_overflow(strides[axis], shape[axis], &strides[axis - 1])) fail_as_impossible(shape);
  }
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = result[a.size() - b.size() + axis];
    if (size == 1) size = b[axis];
    if (b[axis] != 1 && b[axis] != size) fail("shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  Ints strides = dense_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  return joined(Ints(to.size() - from.size(), 0), strides);
}

Ints sequence(int64_t begin, int64_t end) {
  Ints items(std::max<int64_t>(0, end - begin));
  std::iota(items.begin(), items.end(), begin);
  return items;
}

Ints sub_list(const Ints& items, int64_t begin, int64_t end) {
  if (begin < 0 || begin > end || end > std::ssize(items)) {
    fail("needs entries {} to {} of {}", begin, end - 1, to_string(items));
  }
  return {items.begin() + begin, items.begin() + end};
}

Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Ints with_item(Ints items, int64_t index, int64_t value) {
  items.at(index) = value;
  return items;
}

Ints permuted(const Ints& items, const Ints& order) {
  Ints result;
  for (const int64_t from : order) result.push_back(items.at(from));
  return result;
}

Ints inverse(const Ints& order) {
  Ints result(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) result.at(order[i]) = i;
  return result;
}

bool next_index(Ints& index, const Shape& shape) {
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

AxisView::AxisView(const Shape& shape, int64_t axis)
    : outer(element_count(shape, 0, axis)),
      size(shape.at(axis)),
      inner(element_count(shape, axis + 1, std::ssize(shape))) {}

}  // namespace hexcast
