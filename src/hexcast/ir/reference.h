#pragma once

#include "hexcast/ir/builder.h"

namespace hexcast::ir {

/// Runs a graph with each op's plain evaluation: the measure for the engine and for every pass. State is an
/// ordinary input and output here.
Tensors run_reference(const Graph& graph, const Tensors& inputs);

/// The real values of `var`, if they depend on no input.
std::optional<Tensor> try_evaluate(Var var);

}  // namespace hexcast::ir
