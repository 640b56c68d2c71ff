#include "hexcast/kernels/stencil.h"

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/stencil.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

/// Pools a range of windows: takes the maximum if `factors` is empty, and the scaled sum otherwise.
void pool_range(const Windows& windows, const float* padded, std::span<const float> factors, float* y, int64_t begin,
                int64_t end) {
  const int64_t channels = windows.shape().channels;
  const std::span<const int64_t> later_taps = std::span(windows.taps()).subspan(1);
  for (int64_t window = begin; window < end; ++window) {
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t remaining = channels - channel;
      const float* corner = padded + windows.starts()[window] + channel;
      Vector result = load(corner, remaining);
      if (factors.empty()) {
        for (const int64_t tap : later_taps) result = maximum(load(corner + tap, remaining), result);
      } else {
        for (const int64_t tap : later_taps) result = hn::Add(load(corner + tap, remaining), result);
        result = hn::Mul(result, splat(factors[window % factors.size()]));
      }
      store(result, y + window * channels + channel, remaining);
    }
  }
}

void add_rows(const float* x, std::span<const int64_t> rows, int64_t length, const Epilogue& epilogue, float* y,
              int64_t offset) {
  for (int64_t i = 0; i < length; i += kLanes) {
    Vector sum = splat(0);
    for (const int64_t row : rows) sum = hn::Add(sum, load(x + row * length + i, length - i));
    finish(sum, epilogue, y, offset + i, i, length - i);
  }
}

void blend(const float* low, const float* high, float weight, int64_t length, float* y) {
  for (int64_t i = 0; i < length; i += kLanes) {
    const Vector from = load(low + i, length - i);
    const Vector mixed = hn::MulAdd(hn::Sub(load(high + i, length - i), from), splat(weight), from);
    store(weight == 0 ? from : mixed, y + i, length - i);
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

void pool(const Windows& windows, const float* padded, std::span<const float> factors, float* y) {
  const int64_t grain = 4 * grain_for(windows.shape().channels * std::ssize(windows.taps()));
  parallel_for(std::ssize(windows.starts()), grain, [&](int64_t begin, int64_t end) {
    HEXCAST_DISPATCH(pool_range)(windows, padded, factors, y, begin, end);
  });
}

}  // namespace

void max_pool(const Windows& windows, const float* x, float* y) {
  pool(windows, windows.pad(x, -std::numeric_limits<float>::infinity()), {}, y);
}

void sum_pool(const Windows& windows, const float* x, std::span<const float> factors, float* y) {
  pool(windows, windows.pad(x, 0), factors, y);
}

void sum_rows(const float* x, std::span<const int64_t> rows, int64_t length, const Epilogue& epilogue, float* y,
              int64_t offset) {
  HEXCAST_DISPATCH(add_rows)(x, rows, length, epilogue, y, offset);
}

void blend_rows(const float* low, const float* high, float weight, int64_t length, float* y) {
  HEXCAST_DISPATCH(blend)(low, high, weight, length, y);
}

}  // namespace hexcast::kernels
#endif
