#pragma once

#include <cstdint>

namespace hexcast::kernels {

/// Computes y [rows, columns] = a [rows, depth] · b [depth, columns], but skips wide bands of zero columns in a or b,
/// such as the unused part of a KV cache. All values must be finite, since 0 · infinity is not 0.
///
/// Each sum adds its terms strictly in order, so zeros between them change no bit of it. A token's attention is
/// therefore the same in a step of any width, which speculative decoding relies on.
void multiply_skipping_zeros(const float* a, const float* b, int64_t rows, int64_t depth, int64_t columns, float* y);

}  // namespace hexcast::kernels
