#pragma once

#include "hexcast/ir/builder.h"

namespace hexcast::ir {

/// Runs a graph with each op's reference evaluation, against which the engine and every pass are checked. State is an
/// ordinary input and output here.
Tensors run_reference(const Graph& graph, const Tensors& inputs);

/// Returns the real values of `var`, if they depend on no input.
std::optional<Tensor> try_evaluate(Var var);

}  // namespace hexcast::ir
