#pragma once

#include "hexcast/api/common.h"

// A .pte can take pictures as a camera gives them, in place of the model's normalized floats.

namespace hexcast::api {

/// The inputs that the options change: those of [batch, 1 or 3, height, width]. Fails if that should be some, and is
/// none.
std::vector<pte::PictureInput> picture_inputs(const aten::Model& model, const CompileOptions& options);

/// Turns a sample for the model into one for the .pte, whose input has `shape`. One that already fits stays.
Tensor as_picture(Tensor sample, const pte::PictureInput& picture, const Shape& shape);

}  // namespace hexcast::api
