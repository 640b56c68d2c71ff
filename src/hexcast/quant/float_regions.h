#pragma once

#include "hexcast/passes/cones.h"
#include "hexcast/quant/calibrate.h"

// An encoding has the same step size for all values. This file finds the nodes that need floats instead.

namespace hexcast::quant {

struct FloatRegions {
  passes::NodeSet in_fp16;
  passes::NodeSet on_cpu;
  /// The nodes that go to the CPU if they are not quantized.
  passes::NodeSet beyond_fp16;
  /// The moves that take values out of a cat in floats. Their results get encodings of their own.
  passes::NodeSet picks;
};

/// What calibration must observe for `find_float_regions`, beyond the range of each source.
struct WatchList {
  std::set<ir::ValueId> ranges;
  std::set<ir::ValueId> magnitudes;
};

WatchList watch_list(const ir::Graph& graph, const ir::Uses& uses);

FloatRegions find_float_regions(const ir::Graph& graph, const Sharing& sharing, const Ranges& ranges,
                                const Options& options);

}  // namespace hexcast::quant
