#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::tasks {

/// Draws an image to calibrate on, as uint8 [size, size, 3]. A number always gives the same image. Most have the
/// statistics of photos, and some look like printed pages.
Tensor own_image(size_t number, int64_t size);

}  // namespace hexcast::tasks
