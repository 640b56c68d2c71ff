#pragma once

#include <map>

#include "hexcast/ir/graph.h"

namespace hexcast::passes {

/// A tensor whose channels can be scaled for free: its producer's constants take a factor, and its readers' weights
/// take the inverse.
struct ScalableTensor {
  const ir::Node* producer;
  /// The producer's output, or that of a ReLU after it, or its product with the gate of a gated MLP.
  ir::ValueId value;
  int64_t channel_axis;
  std::vector<const ir::Node*> readers;
  bool is_gated = false;
};

std::vector<ScalableTensor> find_scalable_tensors(const ir::Graph& graph);

/// A positive factor for each channel, keyed by the name of the producer's output.
using ChannelScales = std::map<std::string, std::vector<float>>;

/// Scales the channels without changing the graph's outputs, and records the factors in each producer's origin.
ir::Graph scale_channels(const ir::Graph& graph, const ChannelScales& scales);

}  // namespace hexcast::passes
