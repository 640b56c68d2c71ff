#pragma once

#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Evens out the ranges of a tensor's channels, which share one scale, at the cost of the next layer's weights. Each
/// tensor gets the strength at which the least noise is predicted; that may be none.
ir::Graph balance_channels(const ir::Graph& graph, const Samples& samples, const Options& options, const Memo& memo);

}  // namespace hexcast::quant
