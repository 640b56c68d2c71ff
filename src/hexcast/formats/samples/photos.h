#pragma once

#include "hexcast/base/tensor.h"
#include "hexcast/formats/samples/preprocessing.h"

namespace hexcast::formats {

/// How an input holds one image.
struct ImageLayout {
  int64_t channels;
  int64_t height;
  int64_t width;
  bool channels_last;
};

/// Fails unless the shape holds one image of 1 or 3 channels.
ImageLayout image_layout_of(const Shape& shape);

/// With the preset spelled out, and a mean and a deviation for each channel. Throws a UsageError if it makes no sense.
Preprocessing resolve(Preprocessing steps, const ImageLayout& layout);

/// From uint8 [height, width, 3]. A uint8 input gets the pixels without normalization.
Tensor prepare_photo(const Tensor& pixels, const Preprocessing& steps, DType dtype, const Shape& shape);

}  // namespace hexcast::formats
