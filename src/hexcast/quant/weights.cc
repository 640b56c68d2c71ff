#include "hexcast/quant/weights.h"

#include <cmath>

#include "hexcast/kernels/pointwise.h"

namespace hexcast::quant {

ir::Encoding encode_weights(const Tensor& weights, std::optional<int64_t> axis, const ir::Grid& grid) {
  const AxisView view = axis ? AxisView(weights.shape(), *axis) : AxisView({1, weights.size()}, 0);
  std::vector<float> magnitudes(view.size);
  for (int64_t run = 0; run < view.outer * view.size; ++run) {
    const auto values = weights.values<float>().subspan(run * view.inner, view.inner);
    const kernels::Extremes extremes = kernels::find_extremes(values, std::numeric_limits<float>::infinity());
    magnitudes[run % view.size] = std::max({magnitudes[run % view.size], -extremes.min, extremes.max});
  }
  // A channel of zeros takes the finest scale of the others, so that its bias is as exact as theirs.
  float finest = 0;
  for (const float magnitude : magnitudes) {
    if (magnitude > 0 && (finest == 0 || magnitude < finest)) finest = magnitude;
  }
  ir::Encoding encoding = {grid, {}, std::vector<int32_t>(view.size, 0), axis};
  for (int64_t channel = 0; channel < view.size; ++channel) {
    const float magnitude = magnitudes[channel] > 0 ? magnitudes[channel] : finest;
    encoding.scales.push_back(ir::fit_symmetric(magnitude, grid, grid.max).scale());
  }
  return encoding;
}

float WeightRun::best_step(float unit, int fewest, int most, const ir::Grid& levels) const {
  float best = 0;
  float least = std::numeric_limits<float>::infinity();
  for (int multiple = most; multiple >= fewest; --multiple) {
    const float step = unit * static_cast<float>(multiple);
    const float total = kernels::rounding_error(weights, importance, step, static_cast<float>(levels.min),
                                                static_cast<float>(levels.max));
    if (multiple == most || total < least) {
      least = total;
      best = step;
    }
  }
  return best;
}

void make_room_for_bias(ir::Encoding& weights, const Tensor& bias, double input_scale) {
  // Half of the range is left for the products that are added to the bias.
  constexpr double kLargestBias = ir::kSigned32.max / 2.0;
  const std::span<const float> values = bias.values<float>();
  for (size_t channel = 0; channel < values.size(); ++channel) {
    float& scale = weights.scales[channel % weights.scales.size()];
    if (std::isfinite(values[channel]))
      scale = std::max(scale, static_cast<float>(std::abs(values[channel]) / kLargestBias / input_scale));
  }
}

ir::Encoding encode_bias(int64_t channels, double input_scale, const ir::Encoding& weights) {
  const int64_t count = weights.axis ? channels : 1;
  ir::Encoding encoding = {ir::kSigned32, {}, std::vector<int32_t>(count, 0)};
  if (weights.axis) encoding.axis = 0;
  for (int64_t channel = 0; channel < count; ++channel) {
    const auto scale = static_cast<float>(input_scale * weights.scales[channel % weights.scales.size()]);
    encoding.scales.push_back(std::max(scale, std::numeric_limits<float>::min()));
  }
  return encoding;
}

}  // namespace hexcast::quant
