#pragma once

#include <vector>

#include "hexcast/base/file.h"

// Which files of a folder hold samples, and in which order.

namespace hexcast::formats {

/// By the extension.
bool names_photo(const Path& path);
bool names_tensors(const Path& path);

/// The photos, or the files of tensors, in a folder and in its sub-folders, linked ones too. They are sorted by name,
/// and numbers in names by their values: 2.pt comes before 10.pt.
std::vector<Path> sample_files_in(const Path& folder);

}  // namespace hexcast::formats
