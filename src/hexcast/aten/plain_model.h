#pragma once

#include "hexcast/aten/import.h"

namespace hexcast::aten {

/// Returns a model that takes the graph's inputs by position, and returns the single output or a tuple of outputs.
Model plain_model(const ir::Graph& graph);

/// Returns the keys of a model that returns one dict of tensors, and an empty list for any other.
std::vector<std::string> keys_of_outputs(const Signature& signature);

}  // namespace hexcast::aten
