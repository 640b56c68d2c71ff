#pragma once

#include <cstdint>
#include <vector>

#include "hexcast/kernels/linear.h"

namespace hexcast::kernels {

/// A linear layer in integers, with exact sums. Its input has up to 16 bits. Its weights have up to 8 bits, take one
/// byte each, and are read in place.
class IntegerLinear {
 public:
  /// Every input must be `input_scale` times an integer level, from `lowest_level` to `lowest_level` + 65535.
  IntegerLinear(const LinearWeights& weights, float input_scale, int32_t lowest_level);

  /// y [rows, outputs] = x [rows, depth] · weightsᵀ + bias
  void operator()(const float* x, int64_t rows, float* y) const;

 private:
  LinearWeights weights_;
  float input_scale_;
  /// The level that becomes 0 as a signed 16-bit integer.
  int32_t middle_;
  /// For each output: the sum that it has if every input is `middle_`, and the scale that dequantizes its sum.
  std::vector<double> middle_sums_;
  std::vector<double> scales_;
};

/// The work for a few outputs of some rows. The dot products are added to `totals`, which has `kOutputsAtOnce` entries
/// for each row.
struct IntegerBlock {
  static constexpr int64_t kOutputsAtOnce = 16;
  static constexpr int64_t kRowsAtOnce = 4;

  /// Each row is aligned, and padded to whole vectors. There is one row, or a multiple of `kRowsAtOnce`.
  const int16_t* x;
  int64_t x_stride;
  int64_t rows;
  const int8_t* weights;
  int64_t depth;
  int64_t outputs;
  double* totals;
};

/// Call this only on 64-bit Arm with the dot product extension.
void add_products_by_dot(const IntegerBlock& block);

}  // namespace hexcast::kernels
