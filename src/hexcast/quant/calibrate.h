#pragma once

#include <map>
#include "hexcast/quant/magnitudes.h"
#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"
#include "hexcast/quant/scheme.h"
#include "hexcast/quant/sharing.h"

namespace hexcast::quant {

/// By value id: the range of each float constant that is no weight, and of each source that needs one.
struct Ranges {
  std::vector<ir::Range> narrow;
  std::vector<ir::Range> wide;
  /// For the values that `watch_list` names.
  std::map<ir::ValueId, Magnitudes> magnitudes = {};

  const std::vector<ir::Range>& on(const ir::Grid& grid) const { return grid.bits() > 8 ? wide : narrow; }
};

/// Runs the float graph over the samples, once, and gives ranges for 8 and for 16 bits.
Ranges calibrate(const ir::Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options,
                 const Memo& memo);

/// Whatever the observer, a cat holds all that its inputs can, and a choice holds its constants. A buffer has one
/// range, before and after a call.
void widen_joins(const ir::Graph& graph, const Sharing& sharing, std::vector<ir::Range>& ranges);

}  // namespace hexcast::quant
