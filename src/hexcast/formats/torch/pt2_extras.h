#pragma once

#include "hexcast/base/sources.h"

// What a .pt2 holds beside its program. Both functions return an empty result for a file that is not a .pt2.

namespace hexcast::formats {

/// Returns the example inputs of the export, or none if they have types that only Python can read.
Tensors read_pt2_example(const InputFile& source);

/// Returns one of the `extra_files` of torch.export.save, or an empty string if none has this name.
std::string read_pt2_extra(const InputFile& source, const std::string& name);

}  // namespace hexcast::formats
