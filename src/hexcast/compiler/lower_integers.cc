// Casts and integer arithmetic, which take several QNN operations each to come out exact.

#include "hexcast/compiler/lowering.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using TensorId = Lowering::TensorId;

/// Adds operations whose results all have one shape.
class Steps {
 public:
  Steps(Lowering& lowering, Type type) : lowering_(lowering), type_(std::move(type)) {}

  TensorId add(std::string_view operation, std::vector<TensorId> inputs) {
    return add(operation, std::move(inputs), type_);
  }

  TensorId add(std::string_view operation, std::vector<TensorId> inputs, DType dtype) {
    return add(operation, std::move(inputs), Type{dtype, type_.shape});
  }

  TensorId zero() { return lowering_.zeros({type_.dtype, Shape(type_.rank(), 1), type_.encoding}); }

 private:
  TensorId add(std::string_view operation, std::vector<TensorId> inputs, const Type& type) {
    const TensorId result = lowering_.temporary(type);
    lowering_.add(operation, std::move(inputs), {result});
    return result;
  }

  Lowering& lowering_;
  Type type_;
};

}  // namespace

// The NPU's own cast rounds floats to the nearest, is wrong into booleans, and misreads bytes that become floats.
void lower_cast(Lowering& lowering, const Node& node) {
  Type from = lowering.graph().type(node.inputs[0]);
  const DType to = lowering.graph().type(node.outputs[0]).dtype;
  TensorId x = lowering.tensor(node.inputs[0]);
  if (from.dtype == DType::U8) {
    from.dtype = DType::I32;
    x = Steps(lowering, from).add("Cast", {x});
  }
  Steps steps(lowering, from);
  if (to == DType::Bool)
    return lowering.add("ElementWiseNotEqual", {x, steps.zero()}, {lowering.tensor(node.outputs[0])});
  if (is_float(from.dtype) && !is_float(to)) {
    const TensorId negative_part = steps.add("ElementWiseMinimum", {steps.add("ElementWiseCeil", {x}), steps.zero()});
    x = steps.add("ElementWiseMaximum", {steps.add("ElementWiseFloor", {x}), negative_part});
    if (from.encoding) x = steps.add("ElementWiseRound", {steps.add("Dequantize", {x}, DType::F32)}, DType::F32);
  }
  const auto is_int32_on_npu = [](DType dtype) { return dtype == DType::I32 || dtype == DType::I64; };
  lowering.add(is_int32_on_npu(from.dtype) && is_int32_on_npu(to) ? "Reshape" : "Cast", {x},
               {lowering.tensor(node.outputs[0])});
}

// However the NPU's division rounds, the quotient is one too high just if the remainder's sign opposes the divisor's.
void lower_floor_divide(Lowering& lowering, const Node& node) {
  const Type& result = lowering.graph().type(node.outputs[0]);
  Steps steps(lowering, result);
  const TensorId a = lowering.tensor(node.inputs[0]);
  const TensorId b = lowering.tensor(node.inputs[1]);
  Steps on_divisor(lowering, lowering.graph().type(node.inputs[1]));
  const TensorId quotient = steps.add("ElementWiseDivide", {a, b});
  const TensorId rest = steps.add("ElementWiseSubtract", {a, steps.add("ElementWiseMultiply", {quotient, b})});
  const auto has_signs = [&](std::string_view of_rest, std::string_view of_divisor) {
    const TensorId first = steps.add(of_rest, {rest, steps.zero()}, DType::Bool);
    return steps.add("ElementWiseAnd", {first, on_divisor.add(of_divisor, {b, steps.zero()}, DType::Bool)},
                     DType::Bool);
  };
  const TensorId too_high = steps.add(
      "ElementWiseOr",
      {has_signs("ElementWiseLess", "ElementWiseGreater"), has_signs("ElementWiseGreater", "ElementWiseLess")},
      DType::Bool);
  lowering.add("ElementWiseSubtract", {quotient, steps.add("Cast", {too_high})}, {lowering.tensor(node.outputs[0])});
}

}  // namespace hexcast::compiler
