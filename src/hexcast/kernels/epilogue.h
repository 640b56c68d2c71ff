#pragma once

#include <cstdint>
#include <limits>

namespace hexcast::kernels {

/// What a kernel does to a sum before it stores it: y = clamp(sum + bias[column] + residual[same place as y]).
struct Epilogue {
  const float* bias = nullptr;
  const float* residual = nullptr;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  /// For the part of the output that starts at this column of the first row.
  Epilogue from_column(int64_t column) const {
    return {bias != nullptr ? bias + column : nullptr, residual != nullptr ? residual + column : nullptr, min, max};
  }
};

}  // namespace hexcast::kernels
