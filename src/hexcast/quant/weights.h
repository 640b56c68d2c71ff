#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Symmetric, with one scale for each index along `axis` if there is one. `least_scales` has one entry or one for each.
ir::Encoding encode_weights(const Tensor& weights, std::optional<int64_t> axis, const ir::Grid& grid,
                            const std::vector<double>& least_scales);

/// The weight scales below which a bias would not fit its 32 bits. In a transposed convolution with groups, several
/// output channels share each of the `count` scales.
std::vector<double> least_weight_scales(const Tensor& bias, double input_scale, int64_t count, double least_scale);

/// The scale of the sums that the bias is added to.
ir::Encoding encode_bias(int64_t channels, double input_scale, const ir::Encoding& weights);

}  // namespace hexcast::quant
