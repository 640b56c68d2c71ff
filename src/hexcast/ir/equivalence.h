#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::ir {

/// Whether two graphs apply the same ops to the same inputs and constants. Their names and the order of their nodes may
/// differ. State counts as an input, so its initial values are not compared.
bool computes_the_same(const Graph& a, const Graph& b);

}  // namespace hexcast::ir
