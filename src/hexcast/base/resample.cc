#include "hexcast/base/resample.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "hexcast/base/parallel.h"

namespace hexcast {
namespace {

// Pillow's fixed-point weights have this many fractional bits.
constexpr int kFractionBits = 22;

struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

double support_of(Filter filter) { return filter == Filter::Lanczos ? 3 : 1; }

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double weight_at(Filter filter, double distance) {
  if (distance >= support_of(filter)) return 0;
  return filter == Filter::Lanczos ? sinc(distance) * sinc(distance / 3) : 1 - distance;
}

/// The filter widens when downscaling, for antialiasing.
std::vector<Taps> taps_for(int64_t from, int64_t to, Filter filter) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double stretch = std::max(scale, 1.0);
  const double reach = stretch * support_of(filter);
  std::vector<Taps> all;
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const auto edge = [&](double offset) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(centre + offset + 0.5)), 0, from);
    };
    std::vector<double> shares;
    for (int64_t at = edge(-reach); at < edge(reach); ++at)
      shares.push_back(weight_at(filter, std::abs(static_cast<double>(at) + 0.5 - centre) / stretch));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    Taps& taps = all.emplace_back(Taps{edge(-reach), {}});
    for (const double share : shares)
      taps.weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(share / total, kFractionBits))));
  }
  return all;
}

Tensor resize_along(const Tensor& pixels, int64_t axis, int64_t size, Filter filter) {
  const AxisView view(pixels.shape(), axis);
  if (view.size == size) return pixels;
  const std::vector<Taps> all = taps_for(view.size, size, filter);
  Tensor result(DType::U8, with_item(pixels.shape(), axis, size));
  const std::span<const uint8_t> from = pixels.values<uint8_t>();
  const std::span<uint8_t> to = result.mutable_values<uint8_t>();
  parallel_for(view.outer * size, grain_for(8 * view.inner), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const Taps& taps = all[line % size];
      const uint8_t* source = &from[(line / size * view.size + taps.first) * view.inner];
      for (int64_t i = 0; i < view.inner; ++i) {
        int32_t sum = 1 << (kFractionBits - 1);
        for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap)
          sum += taps.weights[tap] * source[tap * view.inner + i];
        to[line * view.inner + i] = static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
      }
    }
  });
  return result;
}

}  // namespace

Tensor resized(const Tensor& pixels, int64_t height, int64_t width, Filter filter) {
  return resize_along(resize_along(pixels, 1, width, filter), 0, height, filter);
}

}  // namespace hexcast
