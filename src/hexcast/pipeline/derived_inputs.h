#pragma once

#include "hexcast/base/image_input.h"
#include "hexcast/ir/graph.h"

namespace hexcast::pipeline {

/// Inputs for a model that came without samples.
struct DerivedInputs {
  Tensors sample;
  /// Whether they are the example that the model was exported with.
  bool is_example = false;
};

/// Returns the example if it has varied values. Otherwise it draws random inputs: floats within the range of their
/// encoding, integers that index their table, and pixel values for an image. Empty if the model gives NaN on every try.
std::optional<DerivedInputs> derive_inputs(const ir::Graph& graph, const Tensors& example,
                                           const std::vector<ImageInput>& images);

}  // namespace hexcast::pipeline
