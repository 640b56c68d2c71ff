#include "hexcast/ir/encoding.h"

#include <bit>
#include <cmath>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"

namespace hexcast::ir {
namespace {

/// Calls `work(begin, end, scale, zero_point)` for each run of elements that share a scale.
template <class Work>
void for_each_run(const Tensor& tensor, const Encoding& encoding, const Work& work) {
  const AxisView view = encoding.axis ? AxisView(tensor.shape(), *encoding.axis) : AxisView({1, tensor.size()}, 0);
  if (std::ssize(encoding.scales) != view.size || std::ssize(encoding.zero_points) != view.size) {
    fail("a tensor of shape {} needs {} scales, but has {}", hexcast::to_string(tensor.shape()), view.size,
         encoding.scales.size());
  }
  parallel_for(tensor.size(), grain_for(1), [&](int64_t at, int64_t end) {
    for (int64_t run = at / view.inner; at < end; ++run) {
      const int64_t channel = run % view.size;
      const int64_t run_end = std::min((run + 1) * view.inner, end);
      work(std::exchange(at, run_end), run_end, encoding.scales[channel], encoding.zero_points[channel]);
    }
  });
}

/// Rounds to the nearest integer, with ties to even. Without SSE4, `rint` would take several times as long.
double rounded(double value) {
  constexpr double kRounder = 0x1.8p52;
  return value + kRounder - kRounder;
}

template <class T>
void quantize_into(T* levels, const Tensor& reals, const Encoding& encoding) {
  const float* const from = reals.values<float>().data();
  for_each_run(reals, encoding, [=, grid = encoding.grid](int64_t begin, int64_t end, float scale, double zero_point) {
    const auto reciprocal = static_cast<float>(1.0 / scale);
    const double min = grid.min - zero_point;
    const double max = grid.max - zero_point;
    for (int64_t i = begin; i < end; ++i) {
      const double steps = from[i] * reciprocal;
      const double level = std::isnan(steps) ? 0 : rounded(std::min(std::max(steps, min), max));
      levels[i] = static_cast<T>(static_cast<int32_t>(level + zero_point));
    }
  });
}

/// A tensor of zeros could have any scale. It gets a range of 1, to leave room for values that calibration did not see.
float usable_scale(double scale, const Grid& grid, double least) {
  constexpr double kSmallest = 1e-30;
  return static_cast<float>(
      std::max({scale > 0 ? scale : 1 / (static_cast<double>(grid.max) - grid.min), least, kSmallest}));
}

/// For each integer, as an unsigned byte: bit n - 1 is set if it is n times a 4-bit level.
constexpr std::array<uint16_t, 256> kMultiplesOfInteger = [] {
  std::array<uint16_t, 256> masks = {};
  for (int multiple = 1; multiple <= kMostBlockMultiple; ++multiple) {
    for (int level = kSigned4.min; level <= kSigned4.max; ++level)
      masks[static_cast<uint8_t>(level * multiple)] |= 1U << (multiple - 1);
  }
  return masks;
}();

}  // namespace

Range range_of(std::span<const float> values) {
  float min = 0;
  float max = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    min = std::min(min, value);
    max = std::max(max, value);
  }
  return {min, max};
}

Encoding fit_range(Range range, const Grid& grid, double least_scale) {
  range = hull(range, {0, 0});
  const float scale =
      usable_scale((range.max - range.min) / (static_cast<double>(grid.max) - grid.min), grid, least_scale);
  const double zero_point = std::clamp<double>(grid.min - std::rint(range.min / scale), grid.min, grid.max);
  return {grid, {scale}, {static_cast<int32_t>(zero_point)}};
}

Encoding fit_symmetric(double magnitude, const Grid& grid, int32_t reach, double least_scale) {
  return {grid, {usable_scale(magnitude / reach, grid, least_scale)}, {grid.min < 0 ? 0 : grid.max / 2 + 1}};
}

int Grid::bits() const { return static_cast<int>(std::bit_width(static_cast<uint64_t>(int64_t{max} - min))); }

double Encoding::lowest() const { return (static_cast<double>(grid.min) - zero_point()) * scale(); }

double Encoding::highest() const { return (static_cast<double>(grid.max) - zero_point()) * scale(); }

Tensor quantize(const Tensor& reals, const Encoding& encoding) {
  Tensor integers(encoding.grid.storage, reals.shape());
  visit_dtype(integers.dtype(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      quantize_into(integers.mutable_values<T>().data(), reals, encoding);
    } else {
      fail("a quantized tensor needs integers, but has {}", name_of(integers.dtype()));
    }
  });
  return integers;
}

Tensor dequantize(const Tensor& integers, const Encoding& encoding) {
  Tensor reals(DType::F32, integers.shape());
  reals.assign(integers);
  const std::span<float> values = reals.mutable_values<float>();
  for_each_run(reals, encoding, [&](int64_t begin, int64_t end, float scale, int32_t zero_point) {
    for (int64_t i = begin; i < end; ++i) values[i] = (values[i] - static_cast<float>(zero_point)) * scale;
  });
  return reals;
}

Tensor round_to_scales(const Tensor& reals, const Encoding& fitted, const Encoding& encoding) {
  Tensor integers = quantize(reals, encoding);
  if (!encoding.grid.has_blocks()) return integers;
  const int64_t size = reals.size() / reals.shape()[0];
  for (int64_t first = 0; first + kBlockSize <= reals.size(); first += kBlockSize) {
    if (fitted.scales.at(first / size) == encoding.scales.at(first / size)) continue;
    const std::span<int8_t> levels = integers.mutable_values<int8_t>().subspan(first, kBlockSize);
    const auto [low, high] = std::ranges::minmax(levels);
    const double multiple = std::max({std::ceil(1.0 * low / kSigned4.min), std::ceil(1.0 * high / kSigned4.max), 1.0});
    for (int8_t& level : levels) level = static_cast<int8_t>(std::rint(level / multiple) * multiple);
  }
  return integers;
}

std::optional<std::vector<uint8_t>> block_multiples_of(const Tensor& integers) {
  if (integers.rank() < 2 || integers.shape()[1] % kBlockSize != 0) return std::nullopt;
  const std::span<const int8_t> values = integers.values<int8_t>();
  std::vector<uint8_t> multiples;
  for (size_t first = 0; first < values.size(); first += kBlockSize) {
    uint16_t common = UINT16_MAX;
    for (const int8_t value : values.subspan(first, kBlockSize))
      common &= kMultiplesOfInteger[static_cast<uint8_t>(value)];
    if (common == 0) return std::nullopt;
    multiples.push_back(std::bit_width(common));
  }
  return multiples;
}

Tensor round_to_fp16(const Tensor& reals) {
  Tensor result = reals.clone();
  const std::span<float> values = result.mutable_values<float>();
  parallel_for(reals.size(), grain_for(4), [&](int64_t begin, int64_t end) {
    for (float& value : values.subspan(begin, end - begin)) {
      // fp16 has 13 bits fewer than float32, so the sum with 2^13 times the value's own power of two rounds as fp16
      // does. That is many times faster than a conversion without the processor's help.
      constexpr float kSmallestNormal = 0x1p-14F;
      constexpr float kOverflows = 65520;
      const float magnitude = std::abs(value);
      const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) & 0x7F800000U);
      const float rounder = std::max(power, kSmallestNormal) * 0x1p13F;
      value = magnitude < kOverflows ? std::copysign(magnitude + rounder - rounder, value) : value;
    }
  });
  return result;
}

std::string to_string(const Encoding& encoding) {
  if (encoding.grid.has_blocks()) return "i4 in blocks";
  const std::string grid = format("{}{}", encoding.grid.min < 0 ? 'i' : 'u', encoding.grid.bits());
  if (encoding.axis) return grid + " per channel";
  return format("{} scale {:.3g} zero {}", grid, encoding.scale(), encoding.zero_point());
}

}  // namespace hexcast::ir
