#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::formats {

bool is_photo(const Bytes& file);

/// A JPEG or PNG file as uint8 [height, width, 3], turned as its EXIF data says. As in Pillow's `convert("RGB")`,
/// transparency is dropped.
Tensor decode_photo(const Bytes& file);

}  // namespace hexcast::formats
