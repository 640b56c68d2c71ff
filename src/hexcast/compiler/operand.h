#pragma once

#include "hexcast/compiler/lowering.h"

// Helpers to write formulas of QNN operations, for the ops that take several.

namespace hexcast::compiler {

/// A tensor of the QNN graph that is being built.
struct Operand {
  Lowering* lowering;
  Lowering::TensorId id;
  ir::Type type;
};

using Operands = std::vector<Operand>;

Operand operand_of(Lowering& lowering, ir::ValueId id);

/// Binds an IR value to the result of the last operation.
void store(const Operand& result, ir::ValueId id);

Operand emit(std::string_view operation, const Operands& inputs, const ir::Type& result,
             std::vector<qnn::Parameter> parameters = {});
/// The inputs broadcast, and the result has the dtype and the encoding of the first.
Operand emit(std::string_view operation, const Operands& inputs);

inline Operand with_shape(const Operand& x, const Shape& shape) {
  return emit("Reshape", {x}, {x.type.dtype, shape, x.type.encoding});
}

/// A constant of one element, with the dtype, the encoding and the rank of `like`.
Operand number_like(const Operand& like, double value);

Operand compare(std::string_view operation, const Operand& a, const Operand& b);
Operand compare(std::string_view operation, const Operand& a, double b);
Operand choose(const Operand& condition, const Operand& if_true, const Operand& if_false);
Operand choose(const Operand& condition, const Operand& if_true, double if_false);
/// Clamps x, which must hold floats.
Operand clamped(const Operand& x, double min, double max);
/// Reduces along the last axis, and keeps that axis with size 1.
Operand reduce_rows(std::string_view operation, const Operand& x);

inline Operand operator+(const Operand& a, const Operand& b) { return emit("ElementWiseAdd", {a, b}); }
inline Operand operator-(const Operand& a, const Operand& b) { return emit("ElementWiseSubtract", {a, b}); }
inline Operand operator*(const Operand& a, const Operand& b) { return emit("ElementWiseMultiply", {a, b}); }
inline Operand operator/(const Operand& a, const Operand& b) { return emit("ElementWiseDivide", {a, b}); }
inline Operand magnitude_of(const Operand& x) { return emit("ElementWiseAbs", {x}); }

}  // namespace hexcast::compiler
