#pragma once

#include <functional>

#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"
#include "hexcast/quant/sharing.h"

namespace hexcast::quant {

/// Calibration data, read one sample at a time.
struct Samples {
  size_t count = 0;
  std::function<Tensors(size_t index)> read;
};

/// By value id: the range of each float constant that is no weight, and of each source that needs one.
using Ranges = std::vector<ir::Range>;

/// Runs the float graph over the samples, once.
Ranges calibrate(const ir::Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options);

/// Whether a source takes the encoding of the clamp that consumes it, and so needs no range.
bool is_clamped(const Sharing& sharing, ir::ValueId source);

}  // namespace hexcast::quant
