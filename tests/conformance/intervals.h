#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::conformance {

/// Element by element, the results that count as right.
struct Interval {
  Tensor low;
  Tensor high;
};

/// A fault that costs a 16-bit op only a few bits shows where nothing is allowed but its two steps.
enum class Allowance : uint8_t { Usual, Steps };

/// For each value of the graph. Each op is evaluated in doubles on its inputs' intervals, and its own interval is then
/// widened by what the precision of its dtype allows. docs/npu.md states the rules.
std::vector<Interval> allowed_intervals(const ir::Graph& graph, const Tensors& sample,
                                        Allowance allowance = Allowance::Usual);

}  // namespace hexcast::conformance
