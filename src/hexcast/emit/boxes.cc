#include "hexcast/emit/boxes.h"

#include "hexcast/base/text.h"

namespace hexcast::emit {
namespace {

using namespace ir;
using Style = Box::Style;

std::string describe_type(const Type& type, bool in_fp16) {
  std::string element(in_fp16 && type.dtype == DType::F32 ? "fp16" : name_of(type.dtype));
  if (type.encoding) element = to_string(*type.encoding);
  return format("{} {}", hexcast::to_string(type.shape), element);
}

std::string title_of(const Graph& graph, const Node& node) {
  if (node.as<Requantize>() != nullptr) {
    if (!graph.type(node.outputs[0]).encoding) return "dequantize";
    return graph.type(node.inputs[0]).encoding ? "requantize" : "quantize";
  }
  if (const auto* op = node.as<Transpose>()) return "transpose " + hexcast::to_string(op->order);
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return is_linear_layer(graph, node) ? "linear" : std::string(name_of(node.op));
  std::string title(conv->name());
  if (conv->stride != Ints(conv->stride.size(), 1)) title += " stride " + hexcast::to_string(conv->stride);
  return conv->groups > 1 ? format("{} in {} groups", title, conv->groups) : title;
}

Style style_of(const Node& node) {
  if (node.is_matmul_or_conv()) return Style::Product;
  const bool converts = node.as<Requantize>() != nullptr || node.as<Cast>() != nullptr;
  const bool compares = node.as<Pool>() != nullptr || node.as<Reduce>() != nullptr || node.as<TopK>() != nullptr;
  return converts || (flow_of(node.op) != Flow::Computes && !compares) ? Style::Move : Style::Compute;
}

Box boundary_box(const std::string& title, const qnn::TensorSpec& tensor) {
  const Type type = {storage_of(tensor.type), tensor.shape};
  return {Style::Boundary, title, tensor.name, describe_type(type, false), describe_scale(tensor.quantization), {}};
}

}  // namespace

std::vector<Box> boxes_of(const compiler::Placement& placement) {
  const Graph& graph = placement.graph;
  std::vector<Box> boxes;
  std::map<ValueId, size_t> box_of;
  const auto sources_of = [&](const std::vector<ValueId>& ids) {
    std::vector<size_t> sources;
    for (const ValueId id : ids) {
      if (box_of.contains(id)) sources.push_back(box_of[id]);
    }
    return sources;
  };
  for (const ValueId id : graph.inputs) {
    const char* title = boxes.size() < graph.user_input_count() ? "input" : "buffer";
    box_of[id] = boxes.size();
    boxes.push_back({Style::Boundary, title, graph.values[id].name, describe_type(graph.type(id), false), "", {}});
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool on_cpu = placement.on_cpu.contains(i);
    const auto constant = std::ranges::find_if(node.inputs, [&](ValueId id) { return graph.is_constant(id); });
    std::string detail;
    if (constant != node.inputs.end())
      detail = format("{} {}", node.is_matmul_or_conv() ? "weights" : "constant",
                      describe_type(graph.type(*constant), !on_cpu));
    const bool in_fp16 = !on_cpu && node.as<Requantize>() == nullptr;
    boxes.push_back({on_cpu ? Style::Cpu : style_of(node), title_of(graph, node), node.origin->module,
                     describe_type(graph.type(node.outputs[0]), in_fp16), detail, sources_of(node.inputs)});
    for (const ValueId id : node.outputs) box_of[id] = boxes.size() - 1;
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::string title = i < graph.user_output_count() ? format("output {}", i) : "next buffer";
    boxes.push_back({Style::Boundary, title, "", describe_type(graph.type(graph.outputs[i]), false), "",
                     sources_of({graph.outputs[i]})});
  }
  return boxes;
}

std::vector<Box> boxes_of(const qnn::GraphInfo& graph) {
  std::vector<Box> boxes;
  Box binary = {Style::Compute, "context binary", graph.name, "", "", {}};
  for (const qnn::TensorSpec& input : graph.inputs) {
    binary.sources.push_back(boxes.size());
    boxes.push_back(boundary_box("input", input));
  }
  boxes.push_back(binary);
  for (const qnn::TensorSpec& output : graph.outputs) {
    boxes.push_back(boundary_box("output", output));
    boxes.back().sources = {graph.inputs.size()};
  }
  return boxes;
}

}  // namespace hexcast::emit
