#pragma once

#include <cstdint>
#include <span>

// Symmetric matrices of `size` rows, dense and row-major, of which only the lower triangle counts.

namespace hexcast::kernels {

/// matrix += sign * x xᵀ, for a dense x [size, depth]. Rows of the matrix lie `stride` apart.
void add_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth, float sign = 1);

/// Replaces the matrix by L, with matrix = L Lᵀ. Returns false if it is not positive definite.
bool factor_cholesky(std::span<float> matrix, int64_t size);

}  // namespace hexcast::kernels
