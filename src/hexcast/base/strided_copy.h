#pragma once

#include <cstddef>

#include "hexcast/base/shape.h"

namespace hexcast {

/// Two sets of strides over one shape. Axes of size 1 are dropped, and adjacent axes are merged where both sets allow
/// it. At least one axis remains.
struct StridedPair {
  StridedPair(const Shape& full_shape, const Ints& first_strides, const Ints& second_strides);

  /// Removes an axis and returns it as a StridedPair of its own.
  StridedPair take_axis(int64_t axis);

  /// Returns both offsets of the element whose row-major index is `flat`.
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
