#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/pipeline/npu_test.h"

namespace hexcast::pipeline {

/// A few nodes for a bug report. They keep their shapes, encodings and scalar constants.
/// Weights and inputs are random, and names are removed.
struct MinimalCase {
  ir::Graph graph;
  Tensors inputs;
  /// Whether the NPU gets this case wrong too.
  bool is_reproduced = false;
};

/// Takes ever more of the nodes around the guilty one, until the fault shows. The sample gives only rough ranges.
MinimalCase make_minimal_case(const ir::Graph& graph, const ir::Node& guilty, const Tensors& sample,
                              const compiler::Options& options, const RunProgram& run);

}  // namespace hexcast::pipeline
