#include "hexcast/compiler/delegates.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/formats/pte/qnn_delegate.h"

namespace hexcast::compiler {

qnn::Graph lower_segment(const ir::Graph& graph, const Segment& segment, const std::string& method,
                         passes::Workarounds workarounds) {
  Lowering lowering(graph, method, workarounds);
  for (const ir::ValueId id : segment.inputs) lowering.add_input(id);
  for (const ir::ValueId id : segment.outputs) lowering.add_output(id);
  for (const ir::Node* node : segment.nodes) lowering.lower(*node);
  return lowering.finish();
}

uint64_t weight_bytes(const ir::Graph& graph, const Segment& segment) {
  uint64_t bytes = 0;
  for (const ir::Node* node : segment.nodes) {
    for (const ir::ValueId id : node->inputs)
      bytes += graph.is_constant(id) ? graph.values[id].data->bytes().size() : 0;
  }
  return bytes;
}

std::vector<std::string> list_nodes(const Placement& placement) {
  const ir::Graph& graph = placement.graph;
  std::vector<std::string> lines;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const ir::Node& node = graph.nodes[i];
    const char* unit = placement.on_cpu.contains(i) ? "CPU" : "NPU";
    lines.push_back(join({graph.values[node.outputs[0]].name, node.origin->op, node.origin->module, unit}, "\t"));
  }
  return lines;
}

pte::Delegate make_delegate(const Bytes& binary, const Options& options, bool is_ready_made) {
  const qnn::Chip& chip = options.chip;
  return pte::pack(
      {binary, chip.soc_model, chip.arch, chip.vtcm_mb, chip.has_fp16, options.shared_buffer, is_ready_made});
}

}  // namespace hexcast::compiler
