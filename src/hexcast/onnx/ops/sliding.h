#pragma once

#include "hexcast/aten/ops/pooling.h"
#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {

/// Reads a list with one number for each spatial axis, none below `least`. A list that is left out has only `least`.
Ints per_axis(Call& call, std::string_view name, int64_t count, int64_t least);

/// How the window of a convolution or a pool slides over the spatial axes.
struct Sliding {
  /// Reads the strides, the dilations and the padding, which `auto_pad` may choose for the input's `size`.
  Sliding(Call& call, Shape size, Shape kernel);

  int64_t axes() const { return std::ssize(kernel); }
  int64_t span(int64_t axis) const { return dilation[axis] * (kernel[axis] - 1) + 1; }
  /// Splits an axis's whole padding into the two sides, as `auto_pad` says.
  void split_padding(int64_t axis, int64_t total);
  int64_t window_count(int64_t axis, bool ceil_mode) const;
  /// The positions of a window's taps. Those in the padding are outside of the input.
  Ints taps(int64_t axis, int64_t window) const;

  Shape size;
  Shape kernel;
  Ints stride;
  Ints dilation;
  Ints before;
  Ints after;
  std::string auto_pad;
};

/// The sizes after the batch and the channels. Fails if there are none.
Shape spatial_size(Var x);

}  // namespace hexcast::onnx
