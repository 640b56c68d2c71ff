#pragma once

#include "hexcast/formats/pte/program.h"
#include "hexcast/ir/graph.h"

namespace hexcast::runtime {

/// A call of a CPU kernel, as a graph that the IR's reference evaluation runs.
struct KernelGraph {
  ir::Graph graph;
  /// The method's values that are the graph's inputs and outputs.
  pte::Indices inputs;
  pte::Indices outputs;
};

/// The values that a kernel call writes. Its last argument lists them.
pte::Indices results_of(const pte::Method& method, const pte::Instruction& call);

/// Knows each kernel that hexcast writes into a .pte. Fails for any other, and if the arguments do not suit the kernel.
KernelGraph read_kernel_call(const pte::Method& method, const pte::Instruction& call);

}  // namespace hexcast::runtime
