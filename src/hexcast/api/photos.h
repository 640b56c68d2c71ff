#pragma once

#include "hexcast/base/file.h"
#include "hexcast/base/tensor.h"

namespace hexcast::api {

/// Lists the files, and the photos in the folders.
std::vector<Path> photos_of(const std::vector<std::string>& paths);

/// Returns uint8 [height, width, 3].
Tensor read_photo(const Path& file);

/// Returns a JPEG that is small enough to put into a report.
std::string thumbnail_of(const Path& file);

}  // namespace hexcast::api
