#pragma once

#include <cstdint>

namespace hexcast::kernels {

/// Computes y [rows, columns] = a [rows, depth] · b [depth, columns], but skips wide bands of zero columns in a or b,
/// such as the unused part of a KV cache. All values must be finite, since 0 · infinity is not 0.
void multiply_skipping_zeros(const float* a, const float* b, int64_t rows, int64_t depth, int64_t columns, float* y);

}  // namespace hexcast::kernels
