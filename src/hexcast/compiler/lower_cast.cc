// Lowers casts, which each take several QNN operations to come out exact.

#include "hexcast/compiler/operand.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/whole_numbers.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;

bool is_int32_on_npu(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }

Operand cast_to(const Operand& x, DType dtype) {
  return emit(is_int32_on_npu(x.type.dtype) && is_int32_on_npu(dtype) ? "Reshape" : "Cast", {x}, {dtype, x.type.shape});
}

Operand dequantized(const Operand& x) { return emit("Dequantize", {x}, {DType::F32, x.type.shape}); }

/// Dequantizes x, and snaps values near a whole number to it. At 16 bits, an op may miss a whole number by a level, and
/// truncating would then lose 1.
Operand snapped_to_whole(const Operand& x) {
  const Encoding& encoding = *x.type.encoding;
  Operand floats = dequantized(x);
  const double reach = passes::reach_of(encoding);
  if (encoding.grid.bits() <= 8 || reach > passes::kLargestWholeHalf) return floats;
  const Operand nearest = emit("ElementWiseRound", {floats});
  return choose(compare("ElementWiseLess", magnitude_of(floats - nearest), 2.5 * encoding.scale()), nearest, floats);
}

/// Whether any op has computed on the value. A graph input that is only quantized is never off by a level.
bool is_computed(const Uses& uses, ValueId id) {
  const Node* producer = uses.producer(id);
  if (producer == nullptr) return false;
  return (producer->as<Requantize>() == nullptr && flow_of(producer->op) != Flow::Moves) ||
         is_computed(uses, producer->inputs[0]);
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
  const bool may_miss_whole = !is_float(to) && is_computed(lowering.uses(), node.inputs[0]);
  if (x.type.encoding) x = may_miss_whole ? snapped_to_whole(x) : dequantized(x);
  if (is_float(x.type.dtype) && !is_float(to) && lowering.avoids(Fault::kCastToInteger)) x = truncated(x);
  store(cast_to(x, to), node.outputs[0]);
}

}  // namespace hexcast::compiler
