#pragma once

#include <array>
#include <cstdint>

// In a substitution, each unknown of a row waits for those before it. So these kernels take several rows at once, one
// in each SIMD lane.

namespace hexcast::kernels {

/// A block on the diagonal of a lower triangular matrix L.
struct Triangle {
  static constexpr int64_t kLargest = 64;

  const float* corner;
  int64_t stride;
  int64_t size;

  float at(int64_t row, int64_t column) const { return corner[row * stride + column]; }
};

/// Some rows of a matrix, transposed.
struct RowTile {
  static constexpr int64_t kRows = 32;

  /// If there are fewer than `kRows` rows, the other lanes keep their values.
  void load(const float* first, int64_t stride, int64_t rows, int64_t columns);
  void store(float* first, int64_t stride, int64_t rows, int64_t columns) const;

  alignas(64) std::array<float, Triangle::kLargest * kRows> values = {};
};

/// Replaces each row b by the x with x Lᵀ = b.
void substitute_forward(const Triangle& factor, RowTile& rows);

/// Rounds each row's weights to whole steps, from the last column to the first. Each rounding tries to cancel its term
/// of `feedback` + errors · L. The errors replace the weights.
void round_backward(const Triangle& factor, const RowTile& steps, float lowest_level, float highest_level,
                    const RowTile& feedback, RowTile& weights);

}  // namespace hexcast::kernels
