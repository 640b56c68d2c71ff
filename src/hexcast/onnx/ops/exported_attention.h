#pragma once

#include "hexcast/onnx/ops/common.h"

// PyTorch's exporters write attention as a dozen ops, in a form that is slower on the NPU and quantizes worse. These
// functions bring each part back into the form that a .pt2 gets. Each returns nothing if its pattern does not match.

namespace hexcast::onnx {

/// Matches where(isnan(p), 0, p) for p = softmax(scores + mask), which clears the rows of fully masked queries.
std::optional<Var> without_nan_guard(Var condition, Var if_true, Var if_false);

/// Matches a reshape that ends a transpose of the last two axes, for which the batch axes were merged.
std::optional<Var> as_plain_transpose(Var x, const Shape& shape);

}  // namespace hexcast::onnx
