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

/// With one method for each count of tokens; and one for the body of a long prompt, if `wide_step` is not 0.
generate::Decoder host_decoder(const Config& config, const GraphMaker& graphs, const Ints& token_counts,
                               int64_t wide_step = 0);

}  // namespace hexcast::llm
