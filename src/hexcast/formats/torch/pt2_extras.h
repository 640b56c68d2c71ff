#pragma once

#include "hexcast/base/sources.h"

// What a .pt2 holds beside its program. A file that is no .pt2 holds neither.

namespace hexcast::formats {

/// The tensors that the model was exported with; none if they are of types that only Python can read.
Tensors read_pt2_example(const InputFile& source);

/// One of `extra_files` of torch.export.save; empty if there is none of this name.
std::string read_pt2_extra(const InputFile& source, const std::string& name);

}  // namespace hexcast::formats
