#pragma once

#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"
#include "hexcast/quant/scheme.h"
#include "hexcast/quant/sharing.h"

namespace hexcast::quant {

/// By value id: the range of each float constant that is no weight, and of each source that needs one.
struct Ranges {
  std::vector<ir::Range> narrow;
  std::vector<ir::Range> wide;

  const std::vector<ir::Range>& on(const ir::Grid& grid) const { return grid.bits() > 8 ? wide : narrow; }
};

/// Runs the float graph over the samples, once, and gives ranges for 8 and for 16 bits.
Ranges calibrate(const ir::Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options,
                 const Memo& memo);

}  // namespace hexcast::quant
