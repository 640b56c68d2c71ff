#pragma once

#include "hexcast/base/tensor.h"
#include "hexcast/kernels/epilogue.h"
#include "hexcast/kernels/windows.h"

namespace hexcast::kernels {

/// Weights are [out, in / groups, kernel...]. Chooses the fastest method for the shape.
Product prepare_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups);

/// Weights are [in, out / groups, kernel...].
Product prepare_transposed_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups);

/// Winograd's F(4x4, 3x3) needs a quarter of the multiplications. It requires one group, and no stride or dilation.
Product prepare_winograd(const WindowShape& shape, const Tensor& weights);

}  // namespace hexcast::kernels
