#include "hexcast/quant/rounding.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/quant/exact_weights.h"
#include "hexcast/quant/gptq.h"
#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// Some weights of one channel, and how much an error in each matters.
struct Run {
  std::span<const float> weights;
  std::span<const float> importance;

  /// Tries the steps from `fewest` to `most` times `unit`, and returns the step with the least error.
  float best_step(float unit, int fewest, int most, const Grid& levels) const {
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
};

std::vector<float> importance_of(const Moments* moments, int64_t size) {
  std::vector<float> importance(size, 1);
  if (moments == nullptr) return importance;
  double average = 0;
  for (int64_t i = 0; i < size; ++i) average += moments->covariance(i, i) / static_cast<double>(size);
  // An input that is inactive on the samples may be active on other data, so each keeps some importance.
  for (int64_t i = 0; i < size && average > 0; ++i)
    importance[i] = static_cast<float>(moments->covariance(i, i) / average + 0.1);
  return importance;
}

/// Returns the run's importances, raised for its large weights. A rare input that excites a channel has the pattern of
/// those, so clipping them shrinks the very peaks that decide a prediction. Few samples hold such an input.
std::vector<float> stress_large_weights(const Run& run) {
  // An error counts twice in a weight whose square is this many times the mean square.
  constexpr float kLargeByMeanSquare = 12;
  const float squares = std::inner_product(run.weights.begin(), run.weights.end(), run.weights.begin(), 0.0F);
  const float large_square = kLargeByMeanSquare * squares / static_cast<float>(run.weights.size());
  std::vector<float> importance(run.importance.begin(), run.importance.end());
  for (size_t i = 0; i < importance.size() && squares > 0; ++i)
    importance[i] *= 1 + run.weights[i] * run.weights[i] / large_square;
  return importance;
}

/// Returns each weight's step, for the channels of one group. With `may_clip`, it may also reduce their scales.
std::vector<float> choose_steps(std::span<const float> weights, std::span<float> scales, const Grid& grid,
                                int64_t block, bool may_clip, const Moments* moments) {
  const int64_t size = std::ssize(weights) / std::ssize(scales);
  const std::vector<float> importance = importance_of(moments, size);
  std::vector<float> steps(weights.size());
  parallel_for(std::ssize(scales), grain_for(16 * size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      for (int64_t first = 0; first < size; first += block) {
        const Run run = {weights.subspan(channel * size + first, block), std::span(importance).subspan(first, block)};
        float step = scales[channel];
        if (grid.has_blocks()) {
          step = run.best_step(step, 1, kMostBlockMultiple, kSigned4);
        } else if (may_clip) {
          constexpr int kFinest = 24;
          const std::vector<float> stressed = stress_large_weights(run);
          step = scales[channel] =
              Run{run.weights, stressed}.best_step(step / kFinest, grid.bits() > 2 ? 8 : 3, kFinest, grid);
        }
        std::fill_n(&steps[channel * size + first], block, step);
      }
    }
  });
  return steps;
}

/// Rounds to whole numbers, but rounds the values nearest a tie the other way until the errors sum to at most a half.
void round_keeping_sum(std::span<float> values, const Grid& grid, std::vector<float>& errors) {
  float missing = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const float exact = std::exchange(values[i], std::rint(values[i]));
    missing += errors[i] = exact - values[i];
  }
  while (std::abs(missing) > 0.5F) {
    const float direction = missing > 0 ? 1 : -1;
    const size_t i =
        (missing > 0 ? std::ranges::max_element(errors) : std::ranges::min_element(errors)) - errors.begin();
    values[i] = std::clamp<float>(values[i] + direction, grid.min, grid.max);
    errors[i] -= direction;
    missing -= direction;
  }
}

/// Neighbouring pixels are much alike, so a kernel's errors matter mostly by their sum (SQuant: Guo and others, 2022).
Tensor round_by_kernels(const Tensor& weights, const Encoding& encoding) {
  Tensor rounded = weights.clone();
  const AxisView view(weights.shape(), 1);
  parallel_for(view.outer, grain_for(8 * view.size * view.inner), [&](int64_t begin, int64_t end) {
    std::vector<float> errors(view.inner);
    for (int64_t index = begin * view.size; index < end * view.size; ++index) {
      const std::span<float> kernel = rounded.mutable_values<float>().subspan(index * view.inner, view.inner);
      const float scale = encoding.scales[encoding.axis ? index / view.size : 0];
      for (float& weight : kernel) weight /= scale;
      round_keeping_sum(kernel, encoding.grid, errors);
      for (float& weight : kernel) weight *= scale;
    }
  });
  return rounded;
}

bool can_have_blocks(const Shape& weights, const Node& layer) {
  const auto* conv = layer.as<Conv>();
  const bool is_pointwise =
      conv == nullptr || (!conv->transposed && conv->groups == 1 && element_count(weights) == weights[0] * weights[1]);
  return is_pointwise && weights[1] % kBlockSize == 0;
}

RoundedWeights choose_reals(const Graph& graph, const Node& layer, Grid grid, bool per_channel,
                            const std::vector<Moments>* moments) {
  const Tensor& given = *graph.values[layer.inputs[1]].data;
  if (grid.has_blocks() && !(per_channel && can_have_blocks(given.shape(), layer))) grid = kSigned4;
  const std::optional<int64_t> axis = per_channel ? weight_channel_axis(graph, layer) : std::nullopt;
  if (const auto exact = axis ? exact_encoding(given, *axis, grid) : std::nullopt) return {given, *exact};
  RoundedWeights result = {given, encode_weights(given, axis, grid)};
  if (grid.bits() > 8) return result;
  if (moments == nullptr && !grid.has_blocks()) {
    const auto* conv = layer.as<Conv>();
    if (conv != nullptr && !conv->transposed && AxisView(given.shape(), 1).inner > 1)
      result.reals = round_by_kernels(given, result.encoding);
    return result;
  }

  result.reals = given.clone();
  const int64_t channels = given.shape()[0];
  const int64_t size = given.size() / channels;
  const int64_t groups = moments != nullptr ? std::ssize(*moments) : 1;
  const int64_t per_group = channels / groups;
  // Channels are rounded independently, so a language model's huge head is rounded in parts, to save memory.
  constexpr int64_t kMostWeightsAtOnce = 1 << 25;
  const int64_t per_part = divide_up(kMostWeightsAtOnce, size);
  const Grid levels = levels_of(grid);
  std::vector<float> scales = axis ? result.encoding.scales : std::vector(channels, result.encoding.scale());
  for (int64_t first = 0, count = 0; first < channels; first += count) {
    const Moments* own = moments != nullptr ? &(*moments)[first / per_group] : nullptr;
    count = std::min(per_part, per_group - first % per_group);
    const std::span<float> weights = result.reals.mutable_values<float>().subspan(first * size, count * size);
    std::vector<float> steps = choose_steps(weights, std::span(scales).subspan(first, count), grid,
                                            grid.has_blocks() ? grid.block_size : size, axis && grid.bits() < 8, own);
    const bool is_rounded = own != nullptr && round_with_feedback(weights, steps, grid, *own);
    for (size_t i = 0; i < weights.size() && !is_rounded; ++i) {
      weights[i] = steps[i] * std::clamp<float>(std::rint(weights[i] / steps[i]), levels.min, levels.max);
    }
    const std::span<const float> before = given.values<float>().subspan(first * size);
    for (int64_t channel = 0; channel < count && own != nullptr; ++channel) {
      double shift = 0;
      for (int64_t i = 0; i < size && is_rounded; ++i)
        shift += (before[channel * size + i] - weights[channel * size + i]) * own->mean(i);
      result.bias_shifts.push_back(static_cast<float>(shift));
    }
  }
  if (axis) result.encoding.scales = std::move(scales);
  return result;
}

}  // namespace

RoundedWeights round_weights(const Graph& graph, const Node& layer, Grid grid, bool per_channel,
                             const std::vector<Moments>* moments) {
  RoundedWeights result = choose_reals(graph, layer, grid, per_channel, moments);
  result.levels = quantize(result.reals, result.encoding);
  return result;
}

}  // namespace hexcast::quant
