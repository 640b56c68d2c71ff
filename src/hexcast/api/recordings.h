#pragma once

#include <vector>

#include "hexcast/base/file.h"

namespace hexcast::api {

/// Returns the named files, and the recordings in the named folders and lists.
std::vector<Path> recordings_of(const std::vector<std::string>& paths);

}  // namespace hexcast::api
