#include "hexcast/compiler/quantized_ports.h"

namespace hexcast::compiler {

bool can_be_quantized_output(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id) {
  const ir::Node* node = uses.producer(id);
  const bool is_users = std::ranges::count(std::span(graph.outputs).first(graph.user_output_count()), id) == 1;
  return is_users && std::ranges::count(graph.outputs, id) == 1 && uses.readers(id).empty() && node != nullptr &&
         uses.producer(node->inputs[0]) != nullptr;
}

Placement with_quantized_ports(Placement placement, const std::string& float_input) {
  ir::Graph& graph = placement.graph;
  const ir::Uses uses(graph);
  std::set<const ir::Node*> dropped;
  const auto is_droppable = [&](const ir::Node* node, ir::ValueId floats, ir::ValueId integers) {
    return node->as<ir::Requantize>() != nullptr && !placement.on_cpu.contains(node - graph.nodes.data()) &&
           !graph.type(floats).encoding && graph.type(integers).encoding &&
           std::ranges::count(graph.outputs, integers) == 0;
  };
  for (ir::ValueId& id : std::span(graph.outputs).first(graph.user_output_count())) {
    const ir::Node* node = uses.producer(id);
    if (!can_be_quantized_output(graph, uses, id) || !is_droppable(node, id, node->inputs[0])) continue;
    dropped.insert(node);
    id = node->inputs[0];
  }
  for (ir::ValueId& id : std::span(graph.inputs).first(graph.user_input_count())) {
    const ir::Node* node = uses.sole_reader(id);
    if (node == nullptr || !is_droppable(node, id, node->outputs[0]) || graph.values[id].name == float_input) continue;
    dropped.insert(node);
    std::swap(graph.values[id].name, graph.values[node->outputs[0]].name);
    id = node->outputs[0];
  }

  std::vector<ir::Node> nodes;
  std::map<size_t, std::string> on_cpu;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (dropped.contains(&graph.nodes[i])) continue;
    if (placement.on_cpu.contains(i)) on_cpu[nodes.size()] = placement.on_cpu.at(i);
    nodes.push_back(graph.nodes[i]);
  }
  graph.nodes = std::move(nodes);
  placement.on_cpu = std::move(on_cpu);
  return placement;
}

}  // namespace hexcast::compiler
