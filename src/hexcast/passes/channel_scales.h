#pragma once

#include <map>

#include "hexcast/ir/graph.h"

namespace hexcast::passes {

struct ScalableTensor {
  ir::ValueId value;
  int64_t channel_axis;
  /// The layers that read the tensor.
  std::vector<const ir::Node*> readers;
};

/// Channels that can be scaled for free: their producers' constants take a factor, and their readers' weights take the
/// inverse. They may pass through ReLUs, pools and the additions of a residual stream, or through a gated MLP's
/// product.
struct ScalableChannels {
  /// Both lists are in the graph's order. The tensors lack those that only a ReLU or a gate reads.
  std::vector<const ir::Node*> producers;
  std::vector<ScalableTensor> tensors;
  int64_t count = 0;
  bool is_gated = false;

  /// The first producer's output, which stands for the channels.
  ir::ValueId id() const { return producers[0]->outputs[0]; }
};

std::vector<ScalableChannels> find_scalable_channels(const ir::Graph& graph);

/// A positive factor for each channel, keyed by the name of the first producer's output.
using ChannelScales = std::map<std::string, std::vector<float>>;

/// Scales the channels without changing the graph's outputs, and records the factors in each producer's origin.
ir::Graph scale_channels(const ir::Graph& graph, const ChannelScales& scales);

}  // namespace hexcast::passes
