#include "hexcast/kernels/approximate_products.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/linear.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/approximate_products.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

/// Rounds a row to pairs, and returns their scale. By the Cauchy-Schwarz inequality, no part of the dot product of two
/// such rows overflows 32 bits. A row that is not finite gets a scale that is not finite either.
float scale_row(const float* x, int64_t count, float* pairs) {
  constexpr float kNorm = 32000;
  Vector squares = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = load(x + i, count - i);
    squares = hn::MulAdd(value, value, squares);
  }
  const float scale = std::sqrt(hn::ReduceSum(kFloats, squares)) / kNorm;
  store_levels<int16_t>(x, count, scale > 0 ? 1 / scale : 0, 0, pairs);
  return scale;
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

ScaledRows scale_rows(const float* x, int64_t rows, int64_t depth) {
  const int64_t pairs_in_row = divide_up(depth, 2);
  thread_local Scratch scratch;
  float* const pairs = scratch.floats(rows * (pairs_in_row + 1));
  float* const scales = pairs + rows * pairs_in_row;
  const auto scale = HEXCAST_DISPATCH(scale_row);
  parallel_for(rows, grain_for(depth), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) scales[row] = scale(x + row * depth, depth, pairs + row * pairs_in_row);
  });
  return {pairs, scales, pairs_in_row};
}

ApproximateLinear::ApproximateLinear(int64_t rows, Tensor weights)
    : rows_(rows),
      outputs_(weights.shape()[0]),
      depth_(weights.size() / outputs_),
      weights_(std::move(weights)),
      packed_(divide_up(depth_, 2), outputs_) {
  const ScaledRows scaled = scale_rows(weights_.values<float>().data(), outputs_, depth_);
  packed_.pack(scaled.pairs, 1, scaled.pairs_in_row);
  scales_.assign(scaled.scales, scaled.scales + outputs_);
}

void ApproximateLinear::operator()(const float* x, const Epilogue& epilogue, float* y) {
  constexpr int64_t kCallsBetweenTests = 32;
  if (!scales_.empty() && call_count_++ % kCallsBetweenTests == 0 && !is_close_on(x)) {
    scales_.clear();
    packed_ = PackedMatrix(depth_, outputs_);
    packed_.pack(weights_.values<float>().data(), 1, depth_);
  }
  multiply(x, rows_, epilogue, y);
}

void ApproximateLinear::multiply(const float* x, int64_t rows, const Epilogue& epilogue, float* y) const {
  if (scales_.empty()) return gemm({x, rows}, packed_, epilogue, y, outputs_);
  const ScaledRows scaled = scale_rows(x, rows, depth_);
  gemm({scaled.pairs, rows}, packed_, epilogue, y, outputs_, {Elements::Pairs, scales_.data(), scaled.scales});
}

bool ApproximateLinear::is_close_on(const float* x) const {
  constexpr int64_t kTestedRows = 16;
  std::vector<float> some(kTestedRows * depth_);
  for (int64_t i = 0; i < kTestedRows; ++i)
    std::copy_n(x + i * rows_ / kTestedRows * depth_, depth_, &some[i * depth_]);
  std::vector<float> exact(kTestedRows * outputs_);
  std::vector<float> approximate(exact.size());
  apply_linear(some.data(), kTestedRows, {outputs_, depth_, weights_.values<float>().data()}, exact.data());
  multiply(some.data(), kTestedRows, {}, approximate.data());

  constexpr double kMostNoiseShare = 1e-3;
  int64_t poor_count = 0;
  for (int64_t output = 0; output < outputs_; ++output) {
    double signal = 0;
    double noise = 0;
    for (int64_t i = output; i < std::ssize(exact); i += outputs_) {
      const double error = approximate[i] - exact[i];
      signal += static_cast<double>(exact[i]) * exact[i];
      noise += error * error;
    }
    if (!(noise <= kMostNoiseShare * signal)) ++poor_count;
  }
  // Where the rows are alike, a few outputs are small by chance.
  constexpr int64_t kOutputsForEachPoorOne = 32;
  return poor_count * kOutputsForEachPoorOne <= outputs_;
}

}  // namespace hexcast::kernels
#endif
