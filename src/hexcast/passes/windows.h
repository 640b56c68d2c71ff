#pragma once

#include <algorithm>

#include "hexcast/ir/builder.h"

namespace hexcast::passes {

inline bool is_dilated(const ir::Conv& op) { return std::ranges::max(op.dilation) > 1; }

/// The NPU's depthwise convolution is wrong if this holds. With a stride of 1, a slice can then take the stride.
inline bool skips_inputs(const Ints& stride, const Ints& kernel) {
  return stride[0] > kernel[0] || stride[1] > kernel[1];
}

/// Replaces the convolution's dilation with zeros between the taps of its weights.
void undilate(ir::Conv& op, ir::Var& weights);

/// Removes the dilation of a convolution whose channels are last. Where it can, it concatenates what each tap reads
/// (im2col) for a 1 x 1 convolution, as zeros between the taps multiply the weights by the square of the dilation.
void undilate_cheaply(ir::Conv& op, ir::Var& image, ir::Var& weights);

}  // namespace hexcast::passes
