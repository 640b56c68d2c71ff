#pragma once

#include <cstdint>
#include <functional>
#include <limits>

#include "hexcast/kernels/watch.h"

namespace hexcast::kernels {

/// What a kernel does to a sum before it stores it: y = clamp(sum + bias[column] + residual[same place as y]).
struct Epilogue {
  const float* bias = nullptr;
  const float* residual = nullptr;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  /// If there is a watch, the kernel shows it all of y.
  Watch* watch = nullptr;

  /// Returns the epilogue for the part of the output that starts at this column of the first row.
  Epilogue from_column(int64_t column) const {
    return {bias != nullptr ? bias + column : nullptr, residual != nullptr ? residual + column : nullptr, min, max,
            watch};
  }

  /// Shows the watch, if there is one, the rows of y that a kernel has just finished.
  void show(const float* y, int64_t length, int64_t rows = 1, int64_t stride = 0) const {
    if (watch != nullptr) watch->see(y, length, rows, stride);
  }
};

/// A matmul or convolution with its weights packed, which computes y from x. Images are channels-last.
using Product = std::function<void(const float* x, const Epilogue& epilogue, float* y)>;

}  // namespace hexcast::kernels
