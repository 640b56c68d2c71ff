#pragma once

#include "hexcast/engine/engine.h"

namespace hexcast::analysis {

/// Returns an engine that runs each node as it stands.
/// No pass has touched the graph, so its outputs can judge the passes.
engine::Engine plain_engine(const ir::Graph& graph);

/// Returns the SQNR that two correct implementations of this graph reach against each other.
double least_agreement_db(const ir::Graph& graph);

}  // namespace hexcast::analysis
