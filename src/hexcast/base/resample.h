#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast {

/// The numbers are Pillow's, as in a checkpoint's `resample`.
enum class Filter : uint8_t { Lanczos = 1, Bilinear = 2 };

/// Resizes a uint8 image [height, width, channels] as Pillow does, with antialiasing.
Tensor resized(const Tensor& pixels, int64_t height, int64_t width, Filter filter = Filter::Bilinear);

}  // namespace hexcast
