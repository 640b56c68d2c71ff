#pragma once

#include "hexcast/quant/moments.h"

namespace hexcast::quant {

/// A layer's weights, with their encoding chosen.
struct RoundedWeights {
  Tensor reals;
  ir::Encoding encoding;
  /// For each output channel, what the bias must gain so that the mean output stays; empty if that is not known.
  std::vector<float> bias_shifts = {};
  /// The integers. They serve unless a scale must still grow.
  Tensor levels = {};
};

/// With moments, the error at the layer's output is kept small; without, that in each kernel's sum. A
/// layer that cannot have blocks gets plain 4-bit weights in place of blockwise ones.
RoundedWeights round_weights(const ir::Graph& graph, const ir::Node& layer, ir::Grid grid, bool per_channel,
                             const std::vector<Moments>* moments);

}  // namespace hexcast::quant
