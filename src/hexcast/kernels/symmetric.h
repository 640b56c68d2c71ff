#pragma once

#include <cstdint>
#include <span>

// Symmetric matrices of `size` rows, dense and row-major, of which only the lower triangle counts.

namespace hexcast::kernels {

/// matrix += x xᵀ, for a dense x [size, depth]. Here the matrix's rows lie `stride` apart.
void add_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth);
/// The same in less time, with each row of x rounded to 16 bits if the processor multiplies those faster.
void add_approximate_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth);

/// Replaces the matrix by L, with matrix = L Lᵀ. Returns false if it is not positive definite.
bool factor_cholesky(std::span<float> matrix, int64_t size);

}  // namespace hexcast::kernels
