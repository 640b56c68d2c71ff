#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Symmetric, with one scale for each index along `axis` if there is one.
ir::Encoding encode_weights(const Tensor& weights, std::optional<int64_t> axis, const ir::Grid& grid);

/// Coarsens the weights' scales where a bias would not fit its 32 bits.
void make_room_for_bias(ir::Encoding& weights, const Tensor& bias, double input_scale);

/// The scale of the sums that the bias is added to.
ir::Encoding encode_bias(int64_t channels, double input_scale, const ir::Encoding& weights);

}  // namespace hexcast::quant
