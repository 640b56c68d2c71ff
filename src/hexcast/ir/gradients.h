#pragma once

#include "hexcast/ir/compose.h"

namespace hexcast::ir {

/// Backpropagates through one node: returns the gradient of its input number `index`, given that of its first output.
/// The graph must be in floats and in PyTorch's layout. Returns nothing if the op has no useful gradient for that
/// input.
std::optional<Var> gradient_of_input(const Op& op, const Vars& inputs, Var output, Var gradient, size_t index);

}  // namespace hexcast::ir
