#pragma once

#include <span>

#include "hexcast/kernels/epilogue.h"
#include "hexcast/kernels/windows.h"

// Kernels that combine whole pixels of a channels-last tensor, with each channel handled separately.

namespace hexcast::kernels {

void max_pool(const Windows& windows, const float* x, float* y);

/// Sums each window and multiplies the sum by its factor. `factors` covers the windows of one image.
void sum_pool(const Windows& windows, const float* x, std::span<const float> factors, float* y);

/// y[offset...] = epilogue(the sum of the listed rows of x)
void sum_rows(const float* x, std::span<const int64_t> rows, int64_t length, const Epilogue& epilogue, float* y,
              int64_t offset);

/// y = low + (high - low) * weight
void blend_rows(const float* low, const float* high, float weight, int64_t length, float* y);

}  // namespace hexcast::kernels
