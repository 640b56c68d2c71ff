#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::quant {

/// Returns an encoding, with a scale for each index along `axis`, that exactly holds weights which were quantized
/// before, by another tool or in training. Empty if the grid has no such encoding. An 8-bit encoding may also use -128.
std::optional<ir::Encoding> exact_encoding(const Tensor& weights, int64_t axis, const ir::Grid& grid);

}  // namespace hexcast::quant
