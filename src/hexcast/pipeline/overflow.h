#pragma once

#include "hexcast/compiler/placement.h"
#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// Values beyond the range of fp16 that the NPU would have to hold.
struct Overflow {
  /// The first node that reads or makes such a value.
  NodeNote first;
  /// The placed graph, in which those values saturate.
  ir::Graph saturating;
};

/// Runs a placed float graph on the host engine. That graph has the compiler's numerically stable rewrites, without
/// which harmless values would count.
std::optional<Overflow> find_overflow(const compiler::Placement& placement, const quant::Samples& samples);

}  // namespace hexcast::pipeline
