#pragma once

#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Equalizes the ranges of a tensor's channels, which share one scale, at the cost of the next layer's weights. Each
/// tensor gets the strength with the least predicted noise, which may be no scaling at all.
ir::Graph balance_channels(const ir::Graph& graph, const Samples& samples, const Options& options, const Memo& memo);

}  // namespace hexcast::quant
