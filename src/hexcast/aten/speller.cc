#include "hexcast/aten/speller.h"

#include "hexcast/aten/spellings.h"
#include "hexcast/base/error.h"

namespace hexcast::aten {
namespace {

using torch::Argument;

/// PyTorch can hardly compute with uint16, so ExecuTorch keeps those integers in int32.
DType archive_type(const ir::Grid& grid) { return grid.storage == DType::U16 ? DType::I32 : grid.storage; }

}  // namespace

Speller::Speller(const ir::Graph& graph) : graph_(graph), tensors_(graph.values.size()) {}

Argument Speller::declare(const std::string& stem, DType dtype, const Shape& shape) {
  std::string name = stem;
  for (int serial = 1; result_.tensors.contains(name); ++serial) name = format("{}_{}", stem, serial);
  result_.tensors[name] = {dtype, shape, dense_strides(shape)};
  return Argument::tensor(name);
}

Argument Speller::add_input(ir::ValueId id) {
  const ir::Value& value = graph_.values[id];
  tensors_[id] = declare(value.name, value.type.dtype, value.type.shape);
  return *tensors_[id];
}

Argument Speller::constant(const Tensor& data, const std::string& name) {
  Argument argument = declare(name, data.dtype(), data.shape());
  constants_.emplace_back(argument.text, data);
  return argument;
}

Argument Speller::tensor(ir::ValueId id) {
  if (tensors_[id]) return *tensors_[id];
  const ir::Value& value = graph_.values[id];
  const std::optional<ir::Encoding>& encoding = value.type.encoding;
  const Argument data =
      constant(encoding ? value.data.value().to(archive_type(encoding->grid)) : value.data.value(), value.name);
  tensors_[id] = through_encoding(data, value.type, true);
  return *tensors_[id];
}

void Speller::add_node(std::string_view name, std::vector<Argument> arguments, std::vector<Argument> outputs) {
  const Spelling spelling = spelling_of(name);
  if (arguments.size() != spelling.parameters.size()) fail("internal error: {} has other parameters", name);
  torch::Node node = {spelling.target, {}, std::move(outputs), origin_->module_stack};
  if (!name.starts_with("quantized_decomposed.")) {
    if (placement_ != ir::Unit::Any) node.unit = placement_ == ir::Unit::Cpu ? "cpu" : "fp16";
    node.channel_scales = origin_->channel_scales;
  }
  if (is_onnx_op(origin_->op)) {
    node.onnx_op = origin_->op;
    node.onnx_node = origin_->module;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    node.inputs.push_back({spelling.parameters[i].name, std::move(arguments[i]), spelling.parameters[i].is_keyword});
  }
  result_.nodes.push_back(std::move(node));
}

Argument Speller::through_encoding(Argument value, const ir::Type& type, bool holds_integers) {
  if (!type.encoding) return value;
  const ir::Encoding& encoding = *type.encoding;
  const std::string stem = value.text;
  std::vector<Argument> arguments = {value, Argument::of_float(encoding.scale()),
                                     Argument::of_int(encoding.zero_point())};
  if (encoding.axis) {
    const Shape count = {std::ssize(encoding.scales)};
    arguments = {value, constant(Tensor::of(count, encoding.scales), stem + "_scales"),
                 constant(Tensor::of(count, encoding.zero_points).to(DType::I64), stem + "_zero_points"),
                 Argument::of_int(*encoding.axis)};
  }
  const DType storage = archive_type(encoding.grid);
  arguments.insert(arguments.end(), {Argument::of_int(encoding.grid.min), Argument::of_int(encoding.grid.max),
                                     Argument::of_dtype(storage)});
  if (!holds_integers) {
    const Argument integers = declare(stem + "_q", storage, type.shape);
    add_node("quantized_decomposed.quantize_per_tensor", arguments, {integers});
    arguments[0] = integers;
  }
  value = declare(stem + "_dq", DType::F32, type.shape);
  add_node(format("quantized_decomposed.dequantize_per_{}", encoding.axis ? "channel" : "tensor"), arguments, {value});
  return value;
}

Speller::Term Speller::call(std::string_view name, std::vector<Argument> arguments, const ir::Type& type,
                            std::string_view suffix) {
  const Argument output = declare(stem_ + std::string(suffix), type.dtype, type.shape);
  add_node(name, std::move(arguments), {output});
  return {through_encoding(output, type, false), type};
}

void Speller::spell(const ir::Node& node) {
  origin_ = node.origin;
  placement_ = node.placement;
  stem_ = graph_.values[node.outputs[0]].name;
  const ir::Type& type = graph_.type(node.outputs[0]);
  std::vector<Term> inputs;
  for (const ir::ValueId id : node.inputs) inputs.push_back({tensor(id), graph_.type(id)});

  if (node.as<ir::Requantize>() != nullptr) {
    tensors_[node.outputs[0]] = through_encoding(inputs[0].name, type, false);
  } else if (const auto* top = node.as<ir::TopK>()) {
    const Argument values = declare(stem_, type.dtype, type.shape);
    tensors_[node.outputs[1]] = declare(graph_.values[node.outputs[1]].name, DType::I64, type.shape);
    add_node("topk",
             {inputs[0].name, Argument::of_int(top->k), Argument::of_int(-1), Argument::of_bool(top->largest),
              Argument::of_bool(true)},
             {values, *tensors_[node.outputs[1]]});
    tensors_[node.outputs[0]] = through_encoding(values, type, false);
  } else {
    tensors_[node.outputs[0]] = spell_op(*this, node.op, inputs, type).name;
  }
}

bool has_cpu_kernels(const ir::Graph& graph, const ir::Node& node) {
  Speller speller(graph);
  for (const ir::ValueId id : node.inputs) speller.add_input(id);
  speller.spell(node);
  return std::ranges::none_of(speller.result().nodes,
                              [](const torch::Node& call) { return spelling_of(call.target).kernel.empty(); });
}

}  // namespace hexcast::aten
