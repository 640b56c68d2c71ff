#include "hexcast/kernels/linear.h"

#include <algorithm>
#include <vector>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/linear.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector load_weights(const float* from) { return hn::LoadU(kFloats, from); }

HWY_INLINE Vector load_weights(const int8_t* from) {
  const hn::Rebind<int32_t, Floats> integers;
  return hn::ConvertTo(kFloats, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<int8_t, Floats>(), from)));
}

template <class Weight>
void dot_rows(const float* x, const Weight* weights, int64_t count, int64_t depth, float* sums) {
  constexpr int kWays = 4;
  for (int64_t row = 0; row < count; ++row, weights += depth) {
    Vector partial[kWays] = {splat(0), splat(0), splat(0), splat(0)};
    int64_t k = 0;
    for (; k + kWays * kLanes <= depth; k += kWays * kLanes) {
#pragma GCC unroll 4
      for (int way = 0; way < kWays; ++way) {
        const int64_t at = k + way * kLanes;
        partial[way] = hn::MulAdd(load_weights(weights + at), hn::LoadU(kFloats, x + at), partial[way]);
      }
    }
    sums[row] = hn::ReduceSum(kFloats, hn::Add(hn::Add(partial[0], partial[1]), hn::Add(partial[2], partial[3])));
    for (; k < depth; ++k) sums[row] += static_cast<float>(weights[k]) * x[k];
  }
}

void dot(const float* x, const LinearWeights& weights, int64_t first, int64_t count, float* sums) {
  if (weights.floats != nullptr) return dot_rows(x, weights.floats + first * weights.depth, count, weights.depth, sums);
  dot_rows(x, weights.integers + first * weights.depth, count, weights.depth, sums);
}

void widen(const int8_t* integers, int64_t count, float* floats) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(load_weights(integers + i), kFloats, floats + i);
  for (; i < count; ++i) floats[i] = integers[i];
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

// The matmul is computed transposed, so that only x is packed, and the weights are read once, row after row.
void apply_linear(const float* x, int64_t rows, const LinearWeights& weights, float* y) {
  constexpr int64_t kOutputsAtOnce = 48;
  PackedMatrix columns(weights.depth, rows > 1 ? rows : 0);
  columns.pack(x, 1, weights.depth);
  parallel_for(weights.outputs, kOutputsAtOnce, [&](int64_t begin, int64_t end) {
    thread_local std::vector<float> widened;
    thread_local std::vector<float> sums;
    for (int64_t first = begin; first < end; first += kOutputsAtOnce) {
      const int64_t count = std::min(kOutputsAtOnce, end - first);
      sums.resize(count * rows);
      if (rows == 1) {
        HEXCAST_DISPATCH(dot)(x, weights, first, count, sums.data());
      } else if (weights.floats != nullptr) {
        gemm({weights.floats + first * weights.depth, count}, columns, {}, sums.data(), rows);
      } else {
        widened.resize(count * weights.depth);
        HEXCAST_DISPATCH(widen)(weights.integers + first * weights.depth, std::ssize(widened), widened.data());
        gemm({widened.data(), count}, columns, {}, sums.data(), rows);
      }
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t output = first; output < first + count; ++output) {
          const float scale = weights.scales != nullptr ? weights.scales[output] : 1;
          const float bias = weights.bias != nullptr ? weights.bias[output] : 0;
          y[row * weights.outputs + output] = sums[(output - first) * rows + row] * scale + bias;
        }
      }
    }
  });
}

}  // namespace hexcast::kernels
#endif
