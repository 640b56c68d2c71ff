#pragma once

#include "hexcast/ir/builder.h"

// These functions let graph building read like tensor code. Axes may count from the end, operands broadcast as in
// NumPy, and a step that would change nothing adds no node.

namespace hexcast::ir {

/// Returns a constant of rank 0 with the dtype of `like`.
Var scalar_like(Var like, double value);
Var full(Builder& builder, DType dtype, const Shape& shape, double value);
Var indices_of(Builder& builder, const Ints& indices);

Var cast(Var x, DType dtype);
Var requantize(Var x, const std::optional<Encoding>& encoding);

/// One size may be -1.
Var reshape(Var x, Shape shape);
Var unsqueeze(Var x, int64_t axis);
Var squeeze(Var x, int64_t axis);
/// Adds leading axes of size 1.
Var with_rank(Var x, int64_t rank);
/// Merges the axes from `begin` up to `end`.
Var merge_axes(Var x, int64_t begin, int64_t end);
Var transpose(Var x, const Ints& order);
Var swap_axes(Var x, int64_t a, int64_t b);
Var move_axis(Var x, int64_t from, int64_t to);
Var narrow(Var x, int64_t axis, int64_t begin, int64_t size, int64_t step = 1);
Var select(Var x, int64_t axis, int64_t index);
Var flip(Var x, int64_t axis);
Var tile(Var x, const Ints& repeats);
Var broadcast_to(Var x, const Shape& shape);
Var concat(const Vars& parts, int64_t axis);
Var stack(const Vars& parts, int64_t axis);
Var pad(Var x, const Pad& op);
Var gather(Var x, int64_t axis, Var indices);
/// Returns `x` with the listed positions along an axis taken from `updates`. If a position is listed twice, the later
/// update wins.
Var overwrite(Var x, int64_t axis, const Ints& positions, Var updates);

Var apply(const UnaryFunction& function, Var x);
Var apply(const BinaryFunction& function, Var a, Var b);
Var apply(const BinaryFunction& function, Var a, double b);
Var clamp(Var x, double min, double max);
Var where(Var condition, Var if_true, Var if_false);

/// The result keeps the reduced axes, with size 1.
Var reduce(Reduce::Kind kind, Var x, Ints axes);
/// Multiplies the elements along an axis, which stays with size 1. The NPU has no such reduction, so this function
/// multiplies one half of the axis by the other until one element is left.
Var product_along(Var x, int64_t axis);
/// NumPy's matmul.
Var matmul(Var a, Var b);
/// x · weightsᵀ + bias, over the last axis.
Var linear(Var x, Var weights, std::optional<Var> bias);

inline Var operator-(Var x) { return apply(kNeg, x); }
inline Var operator+(Var a, Var b) { return apply(kAdd, a, b); }
inline Var operator-(Var a, Var b) { return apply(kSub, a, b); }
inline Var operator*(Var a, Var b) { return apply(kMul, a, b); }
inline Var operator/(Var a, Var b) { return apply(kDiv, a, b); }
inline Var operator+(Var a, double b) { return b == 0 ? a : apply(kAdd, a, b); }
inline Var operator-(Var a, double b) { return b == 0 ? a : apply(kSub, a, b); }
inline Var operator*(Var a, double b) { return b == 1 ? a : apply(kMul, a, b); }
inline Var operator/(Var a, double b) { return a * (1 / b); }
inline Var operator-(double a, Var b) { return scalar_like(b, a) - b; }
inline Var operator/(double a, Var b) { return scalar_like(b, a) / b; }

}  // namespace hexcast::ir
