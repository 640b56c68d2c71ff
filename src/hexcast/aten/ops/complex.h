#pragma once

#include "hexcast/aten/ops/common.h"

// A complex tensor is held as two real tensors. A part that is known to be zero costs no work.

namespace hexcast::aten {

struct Complex {
  Var real;
  Var imaginary;

  /// Returns both parts, broadcast to the same shape.
  operator Results() const;  // NOLINT(google-explicit-constructor)
};

bool is_zero(Var x);
Complex as_complex(Var real);
/// Reads an argument that is a tensor or a number, whether real or complex.
Complex complex_argument(Call& call, std::string_view name);
Complex conjugate(const Complex& z);
Complex reciprocal(const Complex& z);
Complex operator*(const Complex& a, const Complex& b);

/// Applies a function to each part. The function must map zeros to zeros.
Complex each_part(const Complex& z, const std::function<Var(Var)>& function);
/// Extends a function that is linear in each of two real tensors to complex ones.
Complex complex_product(const Complex& a, const Complex& b, const std::function<Var(Var, Var)>& product);

}  // namespace hexcast::aten
