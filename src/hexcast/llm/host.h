#pragma once

#include "hexcast/engine/engine.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/llm/graph.h"

namespace hexcast::llm {

using GraphMaker = std::function<ir::Graph(Extent)>;

/// Graphs that share one copy of the weights.
GraphMaker float_graphs(const Config& config, const Weights& weights);

/// Runs a whole graph on the host engine, which starts at the first step.
generate::Method host_method(ir::Graph graph);

/// Runs the decoder at one extent. With `images`, the method takes their tokens too.
generate::Method host_method(const GraphMaker& graphs, Extent extent,
                             const std::shared_ptr<generate::ImageEmbeddings>& images);

/// Which methods a decoder on the host has.
struct HostMethods {
  /// Each context has a method for each of these numbers of tokens.
  Ints widths;
  /// If this is empty, the only context is the configuration's.
  Ints contexts = {};
  /// A nonzero width adds a method for the bulk of a long prompt.
  int64_t bulk_width = 0;
  std::shared_ptr<generate::ImageEmbeddings> images = nullptr;
};

generate::Decoder host_decoder(const Config& config, const GraphMaker& graphs, const HostMethods& wanted);

}  // namespace hexcast::llm
