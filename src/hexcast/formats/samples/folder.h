#pragma once

#include <vector>

#include "hexcast/base/file.h"

// Which files of a folder hold samples, and in which order.

namespace hexcast::formats {

/// These two functions judge a file by its extension.
bool names_photo(const Path& path);
bool names_tensors(const Path& path);

/// Lists the image files or the tensor files in a folder and its sub-folders, following links. The files are sorted by
/// name, and numbers in names by their values: 2.pt comes before 10.pt.
std::vector<Path> sample_files_in(const Path& folder);

/// Lists a folder's recordings in the same way.
std::vector<Path> audio_files_in(const Path& folder);

}  // namespace hexcast::formats
