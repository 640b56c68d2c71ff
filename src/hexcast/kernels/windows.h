#pragma once

#include "hexcast/base/shape.h"

namespace hexcast::kernels {

/// A window that slides over a channels-last tensor with any number of spatial axes.
struct WindowShape {
  int64_t batch;
  int64_t channels;
  Shape input_size;
  Shape output_size;
  Ints kernel;
  Ints stride;
  Ints padding;
  Ints dilation;
};

/// The positions of the windows in a copy of the input, which is padded so that no window needs a bounds check.
class Windows {
 public:
  explicit Windows(WindowShape shape);

  /// Returns the padded copy, which is valid until this thread pads again. Returns `x` if no window needs padding.
  const float* pad(const float* x, float value) const;

  const WindowShape& shape() const { return shape_; }
  /// The offset at which each window starts, and the offset of each tap from that start, both in elements.
  const Ints& starts() const { return starts_; }
  const Ints& taps() const { return taps_; }
  /// Returns the offsets of the parts of a window in which a group's inputs are adjacent. All are equally long.
  Ints segments(int64_t groups) const;
  /// The distance between neighbours along a spatial axis.
  int64_t step(int64_t axis) const { return padded_strides_[axis + 1]; }

 private:
  WindowShape shape_;
  Shape padded_shape_;
  Ints padded_strides_;
  Ints starts_;
  Ints taps_;
};

}  // namespace hexcast::kernels
