#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Returns a symmetric encoding, with one scale for each index along `axis` if an axis is given.
ir::Encoding encode_weights(const Tensor& weights, std::optional<int64_t> axis, const ir::Grid& grid);

/// Coarsens the weights' scales where a bias would not fit its 32 bits.
void make_room_for_bias(ir::Encoding& weights, const Tensor& bias, double input_scale);

/// Returns an encoding with the scale of the accumulator to which the bias is added.
ir::Encoding encode_bias(int64_t channels, double input_scale, const ir::Encoding& weights);

}  // namespace hexcast::quant
