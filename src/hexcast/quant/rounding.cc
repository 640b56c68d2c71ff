#include "hexcast/quant/rounding.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "hexcast/base/parallel.h"
#include "hexcast/quant/exact_weights.h"
#include "hexcast/quant/gptq.h"
#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

using namespace ir;

std::vector<float> importance_of(const Moments* moments, int64_t size) {
  std::vector<float> importance(size, 1);
  if (moments == nullptr) return importance;
  double average = 0;
  for (int64_t i = 0; i < size; ++i) average += moments->variance(i) / static_cast<double>(size);
  // An input that is inactive on the samples may be active on other data, so each keeps some importance.
  for (int64_t i = 0; i < size && average > 0; ++i)
    importance[i] = static_cast<float>(moments->variance(i) / average + 0.1);
  return importance;
}

/// Returns the run's importances, raised for its large weights. A rare input that excites a channel has the pattern of
/// those, so clipping them shrinks the very peaks that decide a prediction. Few samples hold such an input.
std::vector<float> stress_large_weights(const WeightRun& run) {
  // An error counts twice in a weight whose square is this many times the mean square.
  constexpr float kLargeByMeanSquare = 12;
  const float squares = std::inner_product(run.weights.begin(), run.weights.end(), run.weights.begin(), 0.0F);
  const float large_square = kLargeByMeanSquare * squares / static_cast<float>(run.weights.size());
  std::vector<float> importance(run.importance.begin(), run.importance.end());
  for (size_t i = 0; i < importance.size() && squares > 0; ++i)
    importance[i] *= 1 + run.weights[i] * run.weights[i] / large_square;
  return importance;
}

/// Reduces the scales of one group's channels, as far as clipping costs less than it saves in rounding.
void clip_scales(std::span<const float> weights, std::span<float> scales, const Grid& grid, const Moments* moments) {
  const int64_t size = std::ssize(weights) / std::ssize(scales);
  const std::vector<float> importance = importance_of(moments, size);
  parallel_for(std::ssize(scales), grain_for(16 * size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      constexpr int kFinest = 24;
      const std::span<const float> own = weights.subspan(channel * size, size);
      const std::vector<float> stressed = stress_large_weights({own, importance});
      scales[channel] =
          WeightRun{own, stressed}.best_step(scales[channel] / kFinest, grid.bits() > 2 ? 8 : 3, kFinest, grid);
    }
  });
}

void round_to_nearest(std::span<float> weights, std::span<const float> scales, const Grid& grid) {
  const int64_t size = std::ssize(weights) / std::ssize(scales);
  const int64_t block = grid.has_blocks() ? grid.block_size : size;
  const std::vector<float> importance(block, 1);
  const Grid levels = levels_of(grid);
  parallel_for(std::ssize(weights) / block, grain_for(16 * block), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * block; first < end * block; first += block) {
      const std::span<float> run = weights.subspan(first, block);
      const float scale = scales[first / size];
      const float step = grid.has_blocks() ? WeightRun{run, importance}.best_block_step(scale) : scale;
      for (float& weight : run) weight = step * std::clamp<float>(std::rint(weight / step), levels.min, levels.max);
    }
  });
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
  std::vector<float> scales = axis ? result.encoding.scales : std::vector(channels, result.encoding.scale());
  for (int64_t first = 0, count = 0; first < channels; first += count) {
    const Moments* own = moments != nullptr ? &(*moments)[first / per_group] : nullptr;
    count = std::min(per_part, per_group - first % per_group);
    const std::span<float> weights = result.reals.mutable_values<float>().subspan(first * size, count * size);
    const std::span<float> own_scales = std::span(scales).subspan(first, count);
    if (axis && grid.is_narrow() && !grid.has_blocks()) clip_scales(weights, own_scales, grid, own);
    const bool is_rounded = own != nullptr && round_with_feedback(weights, own_scales, grid, *own);
    if (!is_rounded) round_to_nearest(weights, own_scales, grid);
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
