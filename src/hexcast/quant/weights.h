#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Returns a symmetric encoding, with one scale for each index along `axis` if an axis is given.
ir::Encoding encode_weights(const Tensor& weights, std::optional<int64_t> axis, const ir::Grid& grid);

/// Returns the integer levels that a weight is rounded to. Blockwise weights have 4 bits, on their block's step.
inline ir::Grid levels_of(const ir::Grid& grid) { return grid.has_blocks() ? ir::kSigned4 : grid; }

/// Some weights of one channel, and how much an error in each matters.
struct WeightRun {
  std::span<const float> weights;
  std::span<const float> importance;

  /// Tries the steps from `fewest` to `most` times `unit`, and returns the step with the least error.
  float best_step(float unit, int fewest, int most, const ir::Grid& levels) const;
  /// Searches the steps that LPBQ allows a block, in a channel with this scale.
  float best_block_step(float scale) const { return best_step(scale, 1, ir::kMostBlockMultiple, ir::kSigned4); }
};

/// Coarsens the weights' scales where a bias would not fit its 32 bits.
void make_room_for_bias(ir::Encoding& weights, const Tensor& bias, double input_scale);

/// Returns an encoding with the scale of the accumulator to which the bias is added.
ir::Encoding encode_bias(int64_t channels, double input_scale, const ir::Encoding& weights);

}  // namespace hexcast::quant
