// Casts, which take several QNN operations each to come out exact.

#include "hexcast/compiler/operand.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;

bool is_int32_on_npu(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }

Operand cast_to(const Operand& x, DType dtype) {
  return emit(is_int32_on_npu(x.type.dtype) && is_int32_on_npu(dtype) ? "Reshape" : "Cast", {x}, {dtype, x.type.shape});
}

/// Of a quantized tensor. A rounding op may miss its whole number by a level, so the result gets a scale of 1.
Operand whole_part(const Operand& x) {
  const Encoding& encoding = *x.type.encoding;
  if (encoding.scale() >= 1) return x;
  const Operand negative_part = emit("ElementWiseMinimum", {emit("ElementWiseCeil", {x}), number_like(x, 0)});
  const Operand whole = emit("ElementWiseMaximum", {emit("ElementWiseFloor", {x}), negative_part});
  const Encoding unit = {kUnsigned16, {1}, {static_cast<int32_t>(std::ceil(-encoding.lowest()))}};
  return emit("Convert", {whole}, {DType::F32, x.type.shape, unit});
}

/// Only a cast to int32 truncates, and the compiler would merge it with a cast that follows.
Operand truncated(const Operand& x) {
  const Operand whole = cast_to(x, DType::I32);
  return emit("ElementWiseMaximum", {whole, number_like(whole, -INT32_MAX)});
}

}  // namespace

void lower_cast(Lowering& lowering, const Node& node) {
  const DType to = lowering.graph().type(node.outputs[0]).dtype;
  Operand x = operand_of(lowering, node.inputs[0]);
  if (x.type.dtype == DType::U8 && lowering.avoids(Fault::kCastFromBytes)) x = cast_to(x, DType::I32);
  if (to == DType::Bool && lowering.avoids(Fault::kCastToBool))
    return store(compare("ElementWiseNotEqual", x, 0), node.outputs[0]);
  if (x.type.encoding) x = emit("Dequantize", {whole_part(x)}, {DType::F32, x.type.shape});
  if (is_float(x.type.dtype) && !is_float(to) && lowering.avoids(Fault::kCastToInteger)) x = truncated(x);
  store(cast_to(x, to), node.outputs[0]);
}

}  // namespace hexcast::compiler
