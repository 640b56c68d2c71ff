#pragma once

#include <functional>

#include "hexcast/base/tensor.h"
#include "hexcast/kernels/epilogue.h"
#include "hexcast/kernels/windows.h"

namespace hexcast::kernels {

/// A convolution with its weights packed. Input and output are channels-last.
using Convolution = std::function<void(const float* x, const Epilogue& epilogue, float* y)>;

/// Weights are [out, in / groups, kernel...]. Chooses the fastest method for the shape.
Convolution prepare_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups);

/// Weights are [in, out / groups, kernel...].
Convolution prepare_transposed_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups);

/// Winograd's F(4x4, 3x3) needs a quarter of the multiplications. It requires one group, and no stride or dilation.
Convolution prepare_winograd(const WindowShape& shape, const Tensor& weights);

}  // namespace hexcast::kernels
