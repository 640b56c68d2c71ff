#pragma once

#include "hexcast/aten/import.h"

namespace hexcast::aten {

/// Returns a model that takes the graph's inputs by position, and returns the single output or a tuple of outputs.
Model plain_model(const ir::Graph& graph);

}  // namespace hexcast::aten
