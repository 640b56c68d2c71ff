#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::ir {

/// Whether two graphs without state apply the same ops to the same inputs and constants. Their names and the order of
/// their nodes may differ.
bool computes_the_same(const Graph& a, const Graph& b);

}  // namespace hexcast::ir
