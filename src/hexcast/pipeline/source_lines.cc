#include "hexcast/pipeline/source_lines.h"

namespace hexcast::pipeline {

SourceLines::SourceLines(const ir::Graph& float_model) {
  for (const ir::Node& node : float_model.nodes)
    stack_traces_[float_model.values[node.outputs[0]].name] = node.origin->stack_trace;
}

void SourceLines::add_to(ir::Graph& graph) const {
  // Nodes that share an origin must still share it afterwards.
  std::map<std::shared_ptr<const ir::Origin>, std::shared_ptr<const ir::Origin>> completed;
  for (const ir::Node& node : graph.nodes) {
    const auto found = stack_traces_.find(graph.values[node.outputs[0]].name);
    if (found == stack_traces_.end() || !node.origin->stack_trace.empty()) continue;
    ir::Origin origin = *node.origin;
    origin.stack_trace = found->second;
    completed.emplace(node.origin, std::make_shared<ir::Origin>(std::move(origin)));
  }
  for (ir::Node& node : graph.nodes) {
    if (const auto found = completed.find(node.origin); found != completed.end()) node.origin = found->second;
  }
}

}  // namespace hexcast::pipeline
