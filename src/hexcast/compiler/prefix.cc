#include "hexcast/compiler/prefix.h"

namespace hexcast::compiler {

Placement place_as_compiled(const ir::Graph& graph, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  // A prefix hands floats over to the host engine.
  Form form = form_for(options);
  form.has_quantized_ports = false;
  return place(graph, options.chip, options.runtime, toolchain, form);
}

CompiledModule compile_prefix(Placement placement, size_t node_count, const std::vector<ir::ValueId>& outputs,
                              const Options& options) {
  placement.graph.nodes.resize(node_count);
  placement.graph.outputs = outputs;
  placement.graph.initial_state.clear();
  // A search's many binaries would push useful ones out of the cache.
  Toolchain toolchain(options.qnn, options.chip, {});
  CompiledMethod method = {.kept = partitioned(form_for(options), std::move(placement))};
  compile_together(toolchain, {{ir::kForward, &method.kept}}, false);
  return {{std::move(method)}};
}

}  // namespace hexcast::compiler
