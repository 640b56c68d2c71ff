#pragma once

#include "hexcast/compiler/compiler.h"

namespace hexcast::compiler {

struct NamedGraph {
  std::string name;
  ir::Graph graph;
};

struct CompiledMethods {
  pte::Program program;
  std::string sdk_version;
  /// For each graph.
  std::vector<qnn::Costs> costs;
  NodeNotes in_fp16;
};

/// Makes one method of each graph, with all of them in the same binaries, and wholly on the NPU. Inputs and outputs
/// keep their encodings, and the caller supplies their memory. A new binary begins after each tensor of `cuts`.
CompiledMethods compile_methods(const std::vector<NamedGraph>& graphs, const std::vector<std::string>& cuts,
                                bool share_weights, const Options& options);

}  // namespace hexcast::compiler
