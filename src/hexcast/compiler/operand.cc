#include "hexcast/compiler/operand.h"

namespace hexcast::compiler {
namespace {

Shape broadcast_shape(const Operands& operands) {
  Shape shape;
  for (const Operand& operand : operands) shape = broadcast(shape, operand.type.shape);
  return shape;
}

}  // namespace

Operand operand_of(Lowering& lowering, ir::ValueId id) {
  return {&lowering, lowering.tensor(id), lowering.graph().type(id)};
}

void store(const Operand& result, ir::ValueId id) { result.lowering->define(id, result.id); }

Operand emit(std::string_view operation, const Operands& inputs, const ir::Type& result,
             std::vector<qnn::Parameter> parameters) {
  Lowering& lowering = *inputs.front().lowering;
  std::vector<Lowering::TensorId> ids;
  for (const Operand& input : inputs) ids.push_back(input.id);
  const Lowering::TensorId id = lowering.temporary(result);
  lowering.add(operation, ids, {id}, std::move(parameters));
  return {&lowering, id, result};
}

Operand emit(std::string_view operation, const Operands& inputs) {
  const ir::Type& first = inputs.front().type;
  return emit(operation, inputs, {first.dtype, broadcast_shape(inputs), first.encoding});
}

Operand number_like(const Operand& like, double value) {
  const ir::Type type = {like.type.dtype, Shape(like.type.rank(), 1), like.type.encoding};
  const Tensor data = Tensor::full(type.dtype, type.shape, value);
  const Tensor stored = type.encoding ? quantize(data, *type.encoding) : data;
  return {like.lowering, like.lowering->constant({"", type, stored}), type};
}

Operand compare(std::string_view operation, const Operand& a, const Operand& b) {
  return emit(operation, {a, b}, {DType::Bool, broadcast_shape({a, b})});
}

Operand compare(std::string_view operation, const Operand& a, double b) {
  return compare(operation, a, number_like(a, b));
}

Operand choose(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const Operands inputs = {condition, if_true, if_false};
  return emit("ElementWiseSelect", inputs, {if_true.type.dtype, broadcast_shape(inputs), if_true.type.encoding});
}

Operand choose(const Operand& condition, const Operand& if_true, double if_false) {
  return choose(condition, if_true, number_like(if_true, if_false));
}

Operand clamped(const Operand& x, double min, double max) {
  if (x.lowering->is_clamped(x.id) && x.lowering->avoids(passes::Fault::kClampOfClamp)) {
    const Operand raised = emit("ElementWiseMaximum", {x, number_like(x, min)});
    return emit("ElementWiseMinimum", {raised, number_like(x, max)});
  }
  return emit("ReluMinMax", {x}, x.type, {real_parameter("min_value", min), real_parameter("max_value", max)});
}

Operand reduce_rows(std::string_view operation, const Operand& x) {
  const int64_t last = x.type.rank() - 1;
  return emit(operation, {x}, {x.type.dtype, with_item(x.type.shape, last, 1), x.type.encoding},
              {list_parameter("axes", {last}), flag_parameter("keep_dims", true)});
}

}  // namespace hexcast::compiler
