#pragma once

#include "hexcast/ir/type.h"

namespace hexcast::ir {

/// Inputs: x of rank 4 or 5, weights, and an optional bias. Whatever the layout of x, the weights have PyTorch's: [out,
/// in / groups, kernel...], or [in, out / groups, kernel...] for a transposed convolution.
struct Conv {
  Ints stride;
  Ints padding;
  Ints dilation;
  int64_t groups = 1;
  bool transposed = false;
  Ints output_padding = {};  ///< Only a transposed convolution has this.
  bool channels_last = false;

  std::string_view name() const { return transposed ? "conv_transpose" : "conv"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Conv&) const = default;
};

/// Inputs: a [..., M, K], b, and an optional bias [N]. b is [K, N], or [N, K] if transposed, and has either no
/// batch axes or as many as a; these broadcast. A linear layer is the transposed form with a constant b.
struct MatMul {
  bool transpose_b = false;

  static std::string_view name() { return "matmul"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const MatMul&) const = default;
};

using LinearOps = OpList<Conv, MatMul>;

}  // namespace hexcast::ir
