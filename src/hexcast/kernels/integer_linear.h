#pragma once

#include <cstdint>
#include <vector>

#include "hexcast/kernels/linear.h"

namespace hexcast::kernels {

/// A linear layer in integers, with exact sums. Its input has up to 16 bits. Its weights have up to 8, one in each
/// byte, and stay where they lie.
class IntegerLinear {
 public:
  /// Every input is a whole multiple of `input_scale`, from `lowest_level` to 65535 above that.
  IntegerLinear(const LinearWeights& weights, float input_scale, int32_t lowest_level);

  /// y [rows, outputs] = x [rows, depth] · weightsᵀ + bias
  void operator()(const float* x, int64_t rows, float* y) const;

 private:
  LinearWeights weights_;
  float input_scale_;
  /// The level that becomes 0 as a signed 16-bit integer.
  int32_t middle_;
  /// For each output: what `middle_` in every input adds to its sum, and what a sum of 1 is worth.
  std::vector<double> middle_sums_;
  std::vector<double> scales_;
};

/// A few outputs of some rows. `totals` has `kOutputsAtOnce` for each row, and gains the sums of the products.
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

/// Only on 64-bit Arm with the dot product extension.
void add_products_by_dot(const IntegerBlock& block);

}  // namespace hexcast::kernels
