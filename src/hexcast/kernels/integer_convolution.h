#pragma once

#include "hexcast/kernels/convolution.h"

namespace hexcast::kernels {

/// Each input of a quantized layer is `scale` times a whole number from `lowest` to `highest`.
struct InputLevels {
  float scale;
  int32_t lowest;
  int32_t highest;
};

/// Computes a quantized convolution in integers. The weights are int8 [out, in / groups, kernel...], with a scale for
/// each output channel. The input has up to 16 bits, and its levels include 0. This needs `has_integer_gemm`.
Product prepare_integer_convolution(const WindowShape& shape, const Tensor& weights, std::span<const float> scales,
                                    int64_t groups, InputLevels input);

}  // namespace hexcast::kernels
