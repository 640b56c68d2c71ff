#pragma once

#include "hexcast/quant/moments.h"

namespace hexcast::quant {

/// A layer's weights, with their encoding chosen.
struct RoundedWeights {
  Tensor reals;
  ir::Encoding encoding;
  /// For each output channel, what to add to the bias to keep the mean output; empty if that is not known.
  std::vector<float> bias_shifts = {};
  /// The quantized integers. They are final unless a scale must still grow.
  Tensor levels = {};
};

/// Quantizes a layer's weights. With moments, it minimizes the error at the layer's output; without, the error in each
/// kernel's sum. A layer that cannot have blocks gets plain 4-bit weights in place of blockwise ones.
RoundedWeights round_weights(const ir::Graph& graph, const ir::Node& layer, ir::Grid grid, bool per_channel,
                             const std::vector<Moments>* moments);

}  // namespace hexcast::quant
