#pragma once

#include <cstddef>

#include "hexcast/base/shape.h"

namespace hexcast {

/// Two strided walks over one shape, with axes of size 1 dropped and neighbours merged where both walks allow it.
/// It has at least one axis.
struct StridedPair {
  StridedPair(const Shape& full_shape, const Ints& first_strides, const Ints& second_strides);

  /// Removes an axis and returns it as a walk of its own.
  StridedPair take_axis(int64_t axis);

  /// The two offsets of the position that is `flat` in row-major order.
  std::pair<int64_t, int64_t> offsets(int64_t flat) const;

  Shape shape;
  Ints first;
  Ints second;
};

/// Copies elements of `width` bytes. Strides are in elements, and those of the source may be zero or negative, so
/// this one loop transposes, slices, flips, broadcasts and concatenates.
void copy_strided(const Shape& shape, size_t width, const std::byte* source, const Ints& source_strides,
                  std::byte* target, const Ints& target_strides);

}  // namespace hexcast
