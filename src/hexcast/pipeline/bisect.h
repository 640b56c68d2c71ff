#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/pipeline/npu_test.h"

// A search for the node that the NPU gets wrong. The NPU runs the first nodes of the graph just as it does in the
// whole one, and the host engine runs the others. The guilty node is the one with which the outputs go wrong.

namespace hexcast::pipeline {

struct Blame {
  /// A node of the compiled graph, where the compiler has added nodes and given names anew.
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

/// For a sample on which the test fails. Empty if the difference is only many roundings, or a near tie.
std::optional<Blame> blame_wrong_result(const ir::Graph& graph, const compiler::Options& options, const NpuTest& test,
                                        size_t sample, const RunProgram& run);

/// For a graph that Qualcomm's compiler or the NPU fails on. Empty if they fail on any graph.
std::optional<Blame> blame_failure(const ir::Graph& graph, const compiler::Options& options, const NpuTest& test,
                                   const RunProgram& run);

/// The node of the model that a blame points to; null if there is none.
const ir::Node* blamed_node(const ir::Graph& graph, const Blame& blame);

}  // namespace hexcast::pipeline
