#pragma once

#include "hexcast/engine/engine.h"

namespace hexcast::analysis {

/// Runs each node as it stands. No pass has touched the graph, so its outputs can judge the passes.
engine::Engine plain_engine(const ir::Graph& graph);

/// The SQNR that two right programs reach against each other on this graph.
double least_agreement_db(const ir::Graph& graph);

}  // namespace hexcast::analysis
