#pragma once

#include <map>

#include "hexcast/base/file.h"
#include "hexcast/base/tensor.h"

namespace hexcast::formats {

using NamedTensors = std::map<std::string, Tensor>;

/// The tensors stay in the mapped file.
NamedTensors read_safetensors(const Path& path);

}  // namespace hexcast::formats
