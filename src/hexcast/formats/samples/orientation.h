#pragma once

#include "hexcast/base/tensor.h"

// A camera stores an image in its sensor's orientation, and records in EXIF which way is up.

namespace hexcast::formats {

/// The EXIF data of a JPEG, which has the form of a TIFF file; empty if there is none.
std::string_view exif_of_jpeg(std::string_view file);

/// Applies the EXIF orientation to an image [height, width, channels]. Damaged EXIF data is ignored, as in a viewer.
Tensor upright(const Tensor& pixels, std::string_view exif);

}  // namespace hexcast::formats
