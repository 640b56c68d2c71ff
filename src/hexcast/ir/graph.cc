#include "hexcast/ir/graph.h"

#include <memory_resource>
#include <unordered_set>

#include "hexcast/base/error.h"

namespace hexcast::ir {
namespace {

void verify_value(const Value& value) {
  const Type& type = value.type;
  if (type.encoding && type.dtype != DType::F32) fail("{} is quantized, but is no float", value.name);
  if (type.encoding && type.encoding->axis && !value.data) fail("{} has a scale for each channel", value.name);
  if (!value.data) return;
  const DType stored = type.encoding ? type.encoding->grid.storage : type.dtype;
  if (value.data->dtype() != stored || value.data->shape() != type.shape) {
    fail("the data of {} does not have its type", value.name);
  }
}

std::string names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  return join(names, ", ");
}

/// Formats the attributes of an op that its shapes do not show.
struct AttributeText {
  static std::string list(std::string_view name, const Ints& values) {
    return format(" {} {}", name, hexcast::to_string(values));
  }

  std::string operator()(const Conv& op) const {
    return list("stride", op.stride) + list("padding", op.padding) + list("dilation", op.dilation) +
           format(" groups {}", op.groups);
  }
  std::string operator()(const Pool& op) const {
    return list("kernel", op.kernel) + list("stride", op.stride) + list("padding", op.padding) +
           (op.ceil_mode ? " ceil" : "") + (op.count_padding ? " counted" : "");
  }
  std::string operator()(const Transpose& op) const { return list("order", op.order); }
  std::string operator()(const Slice& op) const { return list("from", op.begin) + list("step", op.step); }
  std::string operator()(const Resize& op) const { return op.align_corners ? " corners" : ""; }
  std::string operator()(const auto& op) const {
    if constexpr (requires { op.axis; }) return format(" axis {}", op.axis);
    return "";
  }
};

}  // namespace

std::string Origin::source_line() const {
  // Frames read `File "F", line N, in FN`, outermost first. The user's line is the innermost frame outside PyTorch.
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::string found;
  for (const std::string& text : split(stack_trace, '\n')) {
    const std::string_view frame = trim(text);
    const size_t file_end = frame.find(kLine);
    if (!frame.starts_with(kFile) || file_end == std::string_view::npos || file_end < kFile.size()) continue;
    const std::string_view file = frame.substr(kFile.size(), file_end - kFile.size());
    if (!found.empty() && file.find("/torch/") != std::string_view::npos) continue;
    const std::string_view line = frame.substr(file_end + kLine.size());
    found = format("{}:{}", file.substr(file.find_last_of("/\\") + 1), line.substr(0, line.find(',')));
  }
  return found;
}

std::shared_ptr<const Origin> origin_in_module(const std::string& module, std::string_view op) {
  return std::make_shared<Origin>(Origin{format("aten.{}", op), module, format("{0},{0},torch.nn.Module", module), ""});
}

Tensor Value::reals() const { return type.encoding ? dequantize(data.value(), *type.encoding) : data.value(); }

Types Graph::types(const std::vector<ValueId>& ids) const {
  Types result;
  for (const ValueId id : ids) result.push_back(type(id));
  return result;
}

bool Graph::is_quantized() const {
  return std::ranges::any_of(values, [](const Value& value) { return value.type.encoding.has_value(); });
}

Uses::Uses(const Graph& graph)
    : producers_(graph.values.size()), readers_(graph.values.size()), is_output_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) readers_[id].push_back(&node);
    for (const ValueId id : node.outputs) producers_[id] = &node;
  }
  for (const ValueId id : graph.outputs) is_output_[id] = true;
}

const Node* Uses::sole_reader(ValueId id) const {
  return readers_[id].size() == 1 && !is_output_[id] ? readers_[id].front() : nullptr;
}

std::optional<int64_t> weight_channel_axis(const Graph& graph, const Node& node) {
  if (node.inputs.size() < 2 || !graph.is_constant(node.inputs[1])) return std::nullopt;
  if (const auto* conv = node.as<Conv>()) return conv->transposed ? 1 : 0;
  const auto* product = node.as<MatMul>();
  if (product != nullptr && product->transpose_b && graph.type(node.inputs[1]).rank() == 2) return 0;
  return std::nullopt;
}

bool is_linear_layer(const Graph& graph, const Node& node) {
  return node.as<MatMul>() != nullptr && weight_channel_axis(graph, node);
}

void verify(const Graph& graph) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<std::string_view> names(graph.values.size(), &memory);
  std::vector<bool> defined(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    verify_value(graph.values[id]);
    if (!names.insert(graph.values[id].name).second) fail("two values are named {}", graph.values[id].name);
    defined[id] = graph.is_constant(id);
  }
  const auto define = [&](ValueId id) {
    if (defined.at(id)) fail("{} is defined twice", graph.values[id].name);
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    if (!defined.at(id)) fail("{} is used before it is defined", graph.values[id].name);
  };
  std::ranges::for_each(graph.inputs, define);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(node.outputs, define);
    Types declared = graph.types(node.outputs);
    for (Type& type : declared) type.encoding.reset();
    if (infer(node.op, graph.types(node.inputs)) != declared) {
      fail("{} does not have the type that {} gives", names_of(graph, node.outputs), name_of(node.op));
    }
  }
  std::ranges::for_each(graph.outputs, use);
}

std::string to_string(const Graph& graph) {
  std::string text = format("inputs {}\n", names_of(graph, graph.inputs));
  for (const Node& node : graph.nodes) {
    const Type& type = graph.type(node.outputs.front());
    std::vector<std::string> inputs;
    for (const ValueId id : node.inputs)
      inputs.push_back(graph.values[id].name + hexcast::to_string(graph.type(id).shape));
    text += format("{} = {}({}){}: {}", names_of(graph, node.outputs), name_of(node.op), join(inputs, ", "),
                   std::visit(AttributeText(), node.op), describe(type.dtype, type.shape));
    text += type.encoding ? format(" {}\n", to_string(*type.encoding)) : "\n";
  }
  return text + format("outputs {}\n", names_of(graph, graph.outputs));
}

}  // namespace hexcast::ir
