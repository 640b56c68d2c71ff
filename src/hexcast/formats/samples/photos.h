#pragma once

#include "hexcast/base/object.h"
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

/// Expands the preset, and gives each channel a mean and a standard deviation. Throws a UsageError for invalid steps.
Preprocessing resolve(Preprocessing steps, const ImageLayout& layout);

/// Where a whole photo of this size lies in the model's input, in its pixels. A crop leaves some of it outside.
Box place_of_photo(int64_t height, int64_t width, const Preprocessing& steps, const ImageLayout& layout);

/// Converts a uint8 image [height, width, 3] to a model's input. A uint8 input gets the pixels without normalization.
Tensor prepare_photo(const Tensor& pixels, const Preprocessing& steps, DType dtype, const Shape& shape);

}  // namespace hexcast::formats
