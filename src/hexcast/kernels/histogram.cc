#include "hexcast/kernels/histogram.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/histogram.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

/// The loops have no branches, as it is anyone's guess whether the next value behind a ReLU is zero.
void add_to_bins(std::span<const float> values, double reach, float limit, std::span<int32_t> counts) {
  constexpr int64_t kBatch = 512;
  const hn::RebindToSigned<Floats> integers;
  const auto middle = static_cast<float>(counts.size()) / 2;
  // The factor can exceed the range of floats, and its root cannot.
  const double bins_per_unit = middle / reach;
  const auto first_factor = static_cast<float>(std::exp2(std::floor(std::log2(bins_per_unit) / 2)));
  const auto second_factor = static_cast<float>(bins_per_unit / first_factor);
  std::array<int32_t, kBatch + kLanes> bins;
  for (int64_t first = 0; first < std::ssize(values); first += kBatch) {
    const int64_t end = std::min(first + kBatch, std::ssize(values));
    size_t bin_count = 0;
    for (int64_t i = first; i < end; i += kLanes) {
      const Vector value = load(&values[i], end - i);
      const auto is_counted = hn::And(hn::Ne(value, splat(0)), hn::Lt(hn::Abs(value), splat(limit)));
      const Vector place = hn::MulAdd(hn::Mul(value, splat(first_factor)), splat(second_factor), splat(middle));
      const auto bin = hn::ConvertTo(integers, hn::Min(place, splat(2 * middle - 1)));
      hn::StoreU(hn::Compress(bin, hn::RebindMask(integers, is_counted)), integers, &bins[bin_count]);
      bin_count += hn::CountTrue(kFloats, is_counted);
    }
    for (size_t i = 0; i < bin_count; ++i) ++counts[bins[i]];
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

void count_bins(std::span<const float> values, double reach, float limit, std::span<int32_t> counts) {
  HEXCAST_DISPATCH(add_to_bins)(values, reach, limit, counts);
}

}  // namespace hexcast::kernels
#endif
