#pragma once

#include "hexcast/formats/onnx/model.h"

namespace hexcast::onnx {

/// Returns the element type of each tensor of the main graph for which it can be told, with the shape if the file
/// declares one. It needs no shapes, so it works on a model that cannot be imported.
std::map<std::string, ValueInfo> infer_types(const Model& model);

}  // namespace hexcast::onnx
