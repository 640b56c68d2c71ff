#pragma once

#include "hexcast/base/tensor.h"

// A camera stores a photo as its sensor lay, and says in EXIF which way is up.

namespace hexcast::formats {

/// The EXIF data of a JPEG, which has the form of a TIFF file; empty if there is none.
std::string_view exif_of_jpeg(std::string_view file);

/// Pixels [height, width, channels], as a viewer shows them. Like a viewer, it ignores EXIF data that is damaged.
Tensor upright(const Tensor& pixels, std::string_view exif);

}  // namespace hexcast::formats
