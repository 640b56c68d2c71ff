#pragma once

#include <cstdint>

namespace hexcast::kernels {

/// A view of a linear layer's weights [outputs, depth]: floats, or 8-bit integers with a scale for each output.
struct LinearWeights {
  int64_t outputs;
  int64_t depth;
  const float* floats = nullptr;
  const int8_t* integers = nullptr;
  const float* scales = nullptr;
  const float* bias = nullptr;
};

/// y [rows, outputs] = x [rows, depth] · weightsᵀ + bias. Unlike `gemm`, it needs no packed copy of the weights.
void apply_linear(const float* x, int64_t rows, const LinearWeights& weights, float* y);

}  // namespace hexcast::kernels
