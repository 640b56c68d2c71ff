#pragma once

#include "hexcast/api/common.h"

// A .pte can take images as a camera gives them, in place of the model's normalized floats.

namespace hexcast::api {

/// The inputs that the options change: those of [batch, 1 or 3, height, width]. Fails if that should be some, and is
/// none.
std::vector<ImageInput> image_inputs(const aten::Model& model, const CompileOptions& options);

}  // namespace hexcast::api
