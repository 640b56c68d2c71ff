#pragma once

#include "hexcast/aten/import.h"

namespace hexcast::aten {

/// A model that takes the graph's inputs by position, and returns its output or a tuple of them.
Model plain_model(const ir::Graph& graph);

}  // namespace hexcast::aten
