#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::quant {

/// For weights that were rounded before, by another tool or in training: an encoding that holds them as they are,
/// with a scale for each index along `axis`. It is empty if the grid has none. An 8-bit one may also use -128.
std::optional<ir::Encoding> exact_encoding(const Tensor& weights, int64_t axis, const ir::Grid& grid);

}  // namespace hexcast::quant
