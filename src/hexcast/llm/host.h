#pragma once

#include "hexcast/engine/engine.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/llm/graph.h"

namespace hexcast::llm {

using GraphMaker = std::function<ir::Graph(Extent)>;

/// Graphs that share one copy of the weights.
GraphMaker float_graphs(const Config& config, const Weights& weights);

/// Runs a whole graph on the host engine, which shows the `watched` tensors to the observer.
generate::Method host_method(const ir::Graph& graph, const std::set<std::string>& watched = {},
                             const engine::Engine::Observer& observer = nullptr);

/// Makes a decoder with one method for each token count. A nonzero `wide_step` adds a method for the bulk of a long
/// prompt.
generate::Decoder host_decoder(const Config& config, const GraphMaker& graphs, const Ints& token_counts,
                               int64_t wide_step = 0);

}  // namespace hexcast::llm
