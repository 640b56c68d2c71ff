#include "hexcast/compiler/delegates.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/formats/pte/qnn_delegate.h"

namespace hexcast::compiler {

qnn::Graph lower_segment(const ir::Graph& graph, const Segment& segment, const std::string& method) {
  Lowering lowering(graph, method);
  for (const ir::ValueId id : segment.inputs) lowering.add_input(id);
  for (const ir::ValueId id : segment.outputs) lowering.add_output(id);
  for (const ir::Node* node : segment.nodes) lowering.lower(*node);
  return lowering.finish();
}

std::vector<std::string> output_names(const qnn::Graph& graph) {
  std::vector<std::string> names;
  for (const qnn::TensorSpec& tensor : graph.tensors) {
    if (tensor.kind == qnn::TensorSpec::Kind::Output) names.push_back(tensor.name);
  }
  return names;
}

void check_output_order(const std::string& method, const std::vector<std::string>& names, const qnn::BinaryInfo& info) {
  const auto graph = std::ranges::find(info.graphs, method, &qnn::GraphInfo::name);
  if (graph == info.graphs.end() || !std::ranges::equal(graph->outputs, names, {}, &qnn::TensorSpec::name))
    fail("this QNN SDK reorders a graph's outputs; use the wheel onnxruntime-qnn");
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
