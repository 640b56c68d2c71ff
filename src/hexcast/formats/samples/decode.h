#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::formats {

bool is_photo(const Bytes& file);

/// Decodes a JPEG or PNG image to uint8 [height, width, 3], and applies its EXIF orientation. As in Pillow's
/// `convert("RGB")`, transparency is dropped.
Tensor decode_photo(const Bytes& file);

/// Encodes uint8 [height, width, 3].
std::string encode_jpeg(const Tensor& pixels);

}  // namespace hexcast::formats
