#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/pipeline/npu_test.h"

// Bisects the graph for the node that the NPU gets wrong. The NPU runs the first nodes just as it does in the whole
// graph, and the host engine runs the others. The guilty node is the first that makes the outputs wrong on the NPU.

namespace hexcast::pipeline {

struct Blame {
  /// A node of the compiled graph, in which the compiler has added nodes and renamed tensors.
  struct Trace {
    std::shared_ptr<const ir::Origin> origin;
    std::string_view op;
    std::string tensor;
    bool only_converts = false;
  };

  /// The guilty node, those after it, and then those before it, the nearest first.
  std::vector<Trace> traces = {};
  /// Whether the outputs are wrong even before any node runs on the NPU, which is a bug in hexcast's compiler.
  bool is_ours = false;
};

/// Bisects on a sample that fails the test.
/// Returns nothing if the difference is only accumulated rounding, or a near tie.
std::optional<Blame> blame_wrong_result(const ir::Graph& graph, const compiler::Options& options, const NpuTest& test,
                                        size_t sample, const RunProgram& run);

/// Bisects a graph that Qualcomm's compiler or the NPU fails on.
/// Returns nothing if they fail on even the simplest graph.
std::optional<Blame> blame_failure(const ir::Graph& graph, const compiler::Options& options, const NpuTest& test,
                                   const RunProgram& run);

/// The node of the model that a blame points to; null if there is none.
const ir::Node* blamed_node(const ir::Graph& graph, const Blame& blame);

}  // namespace hexcast::pipeline
