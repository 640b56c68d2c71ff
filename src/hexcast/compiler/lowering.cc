#include "hexcast/compiler/lowering.h"

#include <bit>
#include <utility>

#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using Kind = qnn::TensorSpec::Kind;

constexpr int64_t kHighestRank = 5;

/// Flattens a scalar, or a tensor above the highest rank. Only reshapes touch the latter, and they accept any shape.
Shape shape_on_npu(const Shape& shape) {
  return shape.empty() || std::ssize(shape) > kHighestRank ? Shape{element_count(shape)} : shape;
}

ir::Type narrowed(ir::Type type) {
  if (type.dtype == DType::I64) type.dtype = DType::I32;
  return type;
}

qnn::Quantization quantization_of(const ir::Encoding& encoding) {
  const int bits = encoding.grid.bits();
  qnn::Quantization result = {encoding.scales, encoding.zero_points};
  if (encoding.axis) result.axis = static_cast<int32_t>(*encoding.axis);
  if (bits == 2 || bits == 4) result.bits = bits;
  return result;
}

}  // namespace

// The NPU fails on some ops next to a graph input or output of rank 5. An input or output may have another shape than
// its tensor only if its rank differs too: where the ranks are equal, a runtime may pass the tensor's shape to QNN.
ir::Type Lowering::as_graph_io(ir::Type type) const {
  constexpr int64_t kMostExactElements = 1024;
  const int64_t rank = type.rank();
  if (rank >= kHighestRank) type.shape = {element_count(type.shape)};
  if (type.dtype == DType::I64 && element_count(type.shape) > kMostExactElements &&
      avoids(passes::Fault::kLongInt64Rows))
    type.shape = joined({element_count(type.shape)}, Shape(rank == 2 ? 2 : 1, 1));
  return type;
}

Lowering::TensorId Lowering::add_tensor(const std::string& name, Kind kind, const ir::Type& type) {
  if (element_count(type.shape) == 0) qnn::refuse("the NPU has no empty tensors");
  qnn::TensorSpec spec = {
      name, kind,
      qnn::data_type_for(type.encoding ? type.encoding->grid.storage : type.dtype, type.encoding.has_value()),
      shape_on_npu(type.shape)};
  if (type.encoding) spec.quantization = quantization_of(*type.encoding);
  result_.tensors.push_back(std::move(spec));
  return result_.tensors.size() - 1;
}

const Shape* Lowering::view_of(ir::ValueId id) const {
  const auto found = views_.find(id);
  return found == views_.end() ? nullptr : &found->second;
}

void Lowering::add_input(ir::ValueId id, const std::string& name) {
  const ir::Type& type = graph_.type(id);
  const std::string own = runtime_.keeps_names() ? name : runtime_.input_name(port_names_.size());
  port_names_.insert(own);
  tensors_[id] = add_tensor(own, Kind::Input, as_graph_io(type));
  if (type.dtype == DType::I64) {
    const TensorId wide = std::exchange(tensors_[id], temporary(as_graph_io(type)));
    add("Cast", {wide}, {tensors_[id]});
  }
  tensors_[id] = reshaped(tensors_[id], type);
}

void Lowering::add_output(ir::ValueId id, const std::string& name, OutputBlock block) {
  const std::string own = runtime_.keeps_names() ? name : runtime_.output_name(result_.tensors.size());
  port_names_.insert(own);
  if (const std::optional<Shape> view = output_view(graph_, uses_, id, block); view && runtime_.hides_ports) {
    views_[id] = *view;
    tensors_[id] = add_tensor(own, Kind::Output, {graph_.type(id).dtype, *view});
    return;
  }
  const TensorId output = add_tensor(own, Kind::Output, as_graph_io(graph_.type(id)));
  if (narrowed(as_graph_io(graph_.type(id))) != graph_.type(id)) {
    late_outputs_.emplace_back(id, output);
  } else {
    tensors_[id] = output;
  }
}

Lowering::TensorId Lowering::tensor(ir::ValueId id) {
  if (!tensors_.contains(id)) {
    const TensorId added = graph_.is_constant(id) ? constant(graph_.values[id]) : temporary(graph_.type(id));
    tensors_[id] = added;
  }
  return tensors_[id];
}

Lowering::TensorId Lowering::constant(const ir::Value& value) {
  Tensor data = value.data.value();
  if (data.dtype() == DType::I64) {
    data = data.to(DType::I32);
    if (data.to_vector<int64_t>() != value.data->to_vector<int64_t>())
      qnn::refuse("the NPU's integers have 32 bits, and a constant needs more");
  }
  const TensorId id = add_tensor(format("constant_{}", result_.tensors.size()), Kind::Constant, narrowed(value.type));
  result_.tensors[id].data = data.bytes();
  if (value.type.encoding && value.type.encoding->grid.has_blocks()) factor_into_blocks(result_.tensors[id]);
  return id;
}

void Lowering::define(ir::ValueId id, TensorId result) {
  const auto [known, is_new] = tensors_.emplace(id, result);
  if (is_new) return;
  // The graph's outputs exist from the start.
  result_.operations.back().outputs = {known->second};
  result_.tensors.pop_back();
  if (clamped_.erase(result) > 0) clamped_.insert(known->second);
}

bool Lowering::comes_from_input(ir::ValueId id) const {
  const ir::Node* producer = uses_.producer(id);
  if (producer == nullptr) return !graph_.is_constant(id);
  return flow_of(producer->op) == ir::Flow::Moves && comes_from_input(producer->inputs[0]);
}

Lowering::TensorId Lowering::temporary(const ir::Type& type) {
  return add_tensor(format("tensor_{}", result_.tensors.size()), Kind::Intermediate, narrowed(type));
}

Lowering::TensorId Lowering::reshaped(TensorId tensor, const ir::Type& type) {
  if (result_.tensors[tensor].shape == shape_on_npu(type.shape)) return tensor;
  const TensorId result = temporary(type);
  add("Reshape", {tensor}, {result});
  return result;
}

void Lowering::add(std::string_view type, std::vector<TensorId> inputs, std::vector<TensorId> outputs,
                   std::vector<qnn::Parameter> parameters) {
  const bool rearranges = type == "Reshape" || type == "Transpose";
  if (type == "ReluMinMax" || (rearranges && is_clamped(inputs[0]))) clamped_.insert(outputs[0]);
  result_.operations.push_back({format("{}@{}", stem_, result_.operations.size()), std::string(type),
                                std::move(parameters), std::move(inputs), std::move(outputs)});
}

void Lowering::lower(const ir::Node& node) {
  stem_ = graph_.values[node.outputs[0]].name;
  lower_op(*this, node);
  add_barrier_if_needed(*this, node);
}

qnn::Graph Lowering::finish() {
  stem_ = "io";
  for (const auto& [id, output] : late_outputs_) {
    if (graph_.type(id).dtype == DType::I64) {
      add("Cast", {reshaped(tensor(id), as_graph_io(graph_.type(id)))}, {output});
    } else {
      add("Reshape", {tensor(id)}, {output});
    }
  }
  for (qnn::TensorSpec& tensor : result_.tensors) {
    const bool is_port = tensor.kind == Kind::Input || tensor.kind == Kind::Output;
    while (!is_port && port_names_.contains(tensor.name)) tensor.name += '_';
  }
  return std::move(result_);
}

qnn::Parameter number_parameter(std::string name, int64_t value, qnn::DataType type) {
  return {std::move(name), type, {}, {static_cast<uint32_t>(value)}};
}

qnn::Parameter flag_parameter(std::string name, bool value) {
  return number_parameter(std::move(name), value ? 1 : 0, qnn::DataType::Bool);
}

qnn::Parameter real_parameter(std::string name, double value) {
  return number_parameter(std::move(name), std::bit_cast<uint32_t>(static_cast<float>(value)), qnn::DataType::F32);
}

qnn::Parameter list_parameter(std::string name, const Ints& values, int64_t columns, qnn::DataType type) {
  const Shape shape = columns == 0 ? Shape{std::ssize(values)} : Shape{std::ssize(values) / columns, columns};
  return {std::move(name), type, shape, {values.begin(), values.end()}};
}

qnn::Parameter padding_parameter(const Ints& before, const Ints& after) {
  Ints pairs;
  for (size_t axis = 0; axis < before.size(); ++axis) pairs = joined(pairs, {before[axis], after[axis]});
  return list_parameter("pad_amount", pairs, 2);
}

}  // namespace hexcast::compiler
