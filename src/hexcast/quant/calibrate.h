#pragma once

#include <map>
#include "hexcast/quant/magnitudes.h"
#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"
#include "hexcast/quant/scheme.h"
#include "hexcast/quant/sharing.h"

namespace hexcast::quant {

/// An addend of a sum before a ReLU, whose range is cut at minus the peak of the `other` addend.
struct CutAddend {
  ir::ValueId other;
  /// The lower end of its 16-bit range without the cut.
  double uncut_min;
};

/// The range of each float constant that is not a weight, and of each source that needs one, indexed by value id.
struct Ranges {
  std::vector<ir::Range> narrow;
  std::vector<ir::Range> wide;
  /// The magnitudes of the values that `watch_list` names.
  std::map<ir::ValueId, Magnitudes> magnitudes = {};
  std::map<ir::ValueId, CutAddend> cut_addends = {};

  const std::vector<ir::Range>& on(const ir::Grid& grid) const { return grid.bits() > 8 ? wide : narrow; }
};

/// Runs the float graph over the samples, once, and gives ranges for 8 and for 16 bits. The listener gets nothing
/// if the memo has the answer.
Ranges calibrate(const ir::Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options,
                 const Memo& memo, const Listener& listener);

/// Widens ranges, whatever the observer: a cat must cover the ranges of its inputs, and a select those of its
/// constants. A buffer gets the same range before and after a call.
void widen_joins(const ir::Graph& graph, const Sharing& sharing, std::vector<ir::Range>& ranges);

}  // namespace hexcast::quant
