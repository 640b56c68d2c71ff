#include "hexcast/compiler/prefix.h"

#include "hexcast/compiler/candidates.h"

namespace hexcast::compiler {

Placement place_as_compiled(const ir::Graph& graph, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  return place(graph, options.chip, toolchain, form_for(options));
}

pte::Program compile_prefix(Placement placement, size_t node_count, const std::vector<ir::ValueId>& outputs,
                            const Options& options) {
  placement.graph.nodes.resize(node_count);
  placement.graph.outputs = outputs;
  placement.graph.initial_state.clear();
  // A search's many binaries would push useful ones out of the cache.
  Toolchain toolchain(options.qnn, options.chip, {});
  std::vector<Candidate> candidates;
  candidates.push_back({form_for(options), std::move(placement)});
  compile_candidates(toolchain, candidates);
  pte::Program program;
  program.methods.push_back(method_builder_for(candidates.front(), options).finish(0, false));
  return program;
}

}  // namespace hexcast::compiler
