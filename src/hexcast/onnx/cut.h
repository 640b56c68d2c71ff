#pragma once

#include "hexcast/aten/import.h"
#include "hexcast/formats/onnx/model.h"

namespace hexcast::onnx {

/// Returns the part of a model that computes the `outputs`, or else the model's own outputs. The `inputs` are tensors
/// that become inputs, after those of the model's own inputs that the part still needs. `shapes` may fix any of them.
Model cut_model(const Model& model, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                const aten::Shapes& shapes);

}  // namespace hexcast::onnx
