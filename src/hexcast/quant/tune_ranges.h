#pragma once

#include "hexcast/quant/samples.h"

namespace hexcast::quant {

/// One 8-bit tensor whose range may change.
struct TunableRange {
  ir::ValueId id;
  ir::Range* range;
  /// The full range that calibration saw.
  ir::Range extremes;
  /// The room below masked scores must stay.
  bool keeps_its_minimum = false;
};

/// Moves the ends of the most harmful ranges to where the model's outputs suffer least. A tensor's own error misleads
/// here: a transformer's huge outliers dominate it, yet clipping them hardly changes the norm or softmax that follows.
void tune_ranges(const ir::Graph& graph, const Samples& samples, std::vector<TunableRange> tensors);

}  // namespace hexcast::quant
