#pragma once

#include <vector>

#include "hexcast/base/tensor.h"
#include "hexcast/kernels/gemm.h"

// Products of floats in about half the time, for statistics that need no exact values. Each row of both operands is
// rounded to 16 bits, at a scale that follows from its norm. All of this needs `has_integer_gemm`.

namespace hexcast::kernels {

/// A matrix [rows, depth] as pairs of int16, with a scale for each row.
struct ScaledRows {
  const float* pairs;
  const float* scales;
  int64_t pairs_in_row;
};

/// The result is valid until this thread calls again.
ScaledRows scale_rows(const float* x, int64_t rows, int64_t depth);

/// A linear layer whose outputs have an SQNR of about 65 dB. It tests that on some calls, and changes to floats for
/// good if its small outputs suffer, as the quiet bins of a spectrum do.
class ApproximateLinear {
 public:
  /// The weights are [outputs, depth].
  ApproximateLinear(int64_t rows, Tensor weights);

  void operator()(const float* x, const Epilogue& epilogue, float* y);

 private:
  void multiply(const float* x, int64_t rows, const Epilogue& epilogue, float* y) const;
  bool is_close_on(const float* x) const;

  int64_t rows_;
  int64_t outputs_;
  int64_t depth_;
  Tensor weights_;
  PackedMatrix packed_;
  /// The scale of each output's weights. There are none once the layer computes in floats.
  std::vector<float> scales_;
  int64_t call_count_ = 0;
};

}  // namespace hexcast::kernels
