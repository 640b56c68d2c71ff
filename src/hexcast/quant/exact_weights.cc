#include "hexcast/quant/exact_weights.h"

#include <cmath>

#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

/// Returns the highest level for the largest weight at which all weights lie on whole levels; 0 if there is none.
int32_t top_level(std::span<const float> weights, double magnitude, int32_t least, int32_t most) {
  // The tolerance is in levels. It allows for a few roundings to float32, as when a batch norm is folded in.
  constexpr double kTolerance = 1e-4;
  const auto fits = [&](int32_t top) {
    return std::ranges::all_of(weights, [&](float weight) {
      const double level = weight / magnitude * top;
      return std::abs(level - std::rint(level)) < kTolerance && std::rint(level) <= most;
    });
  };
  for (int32_t top = most; top > 0; --top) {
    if (fits(top)) return top;
  }
  return fits(-least) ? -least : 0;
}

}  // namespace

std::optional<ir::Encoding> exact_encoding(const Tensor& weights, int64_t axis, const ir::Grid& grid) {
  // A channel with fewer weights than this may fit some grid by chance.
  constexpr int64_t kFewestWeights = 8;
  const AxisView view(weights.shape(), axis);
  if (grid.bits() > 8 || grid.has_blocks() || view.outer * view.inner < kFewestWeights) return std::nullopt;
  const int32_t least = -grid.max - 1;
  std::vector<float> scales;
  ir::Grid used = grid;
  for (int64_t channel = 0; channel < view.size; ++channel) {
    std::vector<float> own;
    for (int64_t outer = 0; outer < view.outer; ++outer) {
      const auto run = weights.values<float>().subspan((outer * view.size + channel) * view.inner, view.inner);
      own.insert(own.end(), run.begin(), run.end());
    }
    const double magnitude = ir::range_of(own).magnitude();
    const int32_t top = magnitude > 0 ? top_level(own, magnitude, least, grid.max) : grid.max;
    if (top == 0) return std::nullopt;
    used.min = std::min(used.min, -top);
    scales.push_back(static_cast<float>(magnitude / top));
  }
  ir::Encoding encoding = encode_weights(weights, axis, grid);
  encoding.grid = used;
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    if (scales[channel] > 0) encoding.scales[channel] = scales[channel];
  }
  return encoding;
}

}  // namespace hexcast::quant
