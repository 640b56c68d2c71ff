#include "hexcast/quant/balance.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/channel_scales.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/exact_weights.h"
#include "hexcast/quant/shared_weights.h"

namespace hexcast::quant {
namespace {

using namespace ir;

struct Channel {
  Range range;
  double sum = 0;
  double squares = 0;
  double count = 0;

  double variance() const { return std::max(squares / count - (sum / count) * (sum / count), 0.0); }
};

auto fields(Is<Channel> auto& x) { return std::tie(x.range, x.sum, x.squares, x.count); }

using Channels = std::vector<Channel>;
/// The statistics of each tensor that has the same channels: over the even samples, and over the odd samples.
using Halves = std::array<std::vector<Channels>, 2>;

std::vector<Channels> merged(const Halves& halves) {
  const auto both = [](const Channel& a, const Channel& b) {
    return Channel{hull(a.range, b.range), a.sum + b.sum, a.squares + b.squares, a.count + b.count};
  };
  std::vector<Channels> tensors(halves[0].size());
  for (size_t i = 0; i < tensors.size(); ++i)
    std::ranges::transform(halves[0][i], halves[1][i], std::back_inserter(tensors[i]), both);
  return tensors;
}

void observe(const Tensor& tensor, int64_t axis, Channels& channels) {
  const AxisView view(tensor.shape(), axis);
  channels.resize(view.size);
  const float* value = tensor.values<float>().data();
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (Channel& channel : channels) {
      for (const float* end = value + view.inner; value < end; ++value) {
        channel.range = hull(channel.range, {*value, *value});
        channel.sum += *value;
        channel.squares += static_cast<double>(*value) * *value;
      }
      channel.count += static_cast<double>(view.inner);
    }
  }
}

double peak_of(const Channels& channels, const std::vector<float>& factors) {
  double peak = 0;
  for (size_t i = 0; i < channels.size(); ++i) peak = std::max(peak, channels[i].range.magnitude() * factors[i]);
  return peak;
}

/// A channel's peak counts as a share of its tensor's, in the tensor where that is largest. So no range grows.
std::vector<float> factors_for(const std::vector<Channels>& tensors, double strength) {
  // A channel that is nearly inactive on the samples may be active on other inputs, so its factor is bounded.
  std::vector<double> shares(tensors[0].size(), 1.0 / 32);
  for (const Channels& channels : tensors) {
    const double largest = peak_of(channels, std::vector<float>(shares.size(), 1));
    for (size_t i = 0; i < shares.size(); ++i)
      shares[i] = std::max(shares[i], largest > 0 ? channels[i].range.magnitude() / largest : 1);
  }
  std::vector<float> factors;
  for (const double share : shares) factors.push_back(static_cast<float>(std::pow(share, -strength)));
  return factors;
}

/// The quantization noise at the readers' outputs, if each grid had a single step over its whole range.
struct Noise {
  double activations = 0;
  double weights = 0;

  double with_bits(int activation_bits, int weight_bits) const {
    return activations * std::exp2(-2 * activation_bits) + weights * std::exp2(-2 * weight_bits);
  }
};

double squared_span(const Channels& channels, const std::vector<float>& factors) {
  Range range;
  for (size_t i = 0; i < channels.size(); ++i)
    range = hull(range, {channels[i].range.min * factors[i], channels[i].range.max * factors[i]});
  return std::pow(range.max - range.min, 2);
}

/// A norm's gain has one scale too, and multiplies values of variance 1.
double squared_span_of_gain(const Graph& graph, const Node& norm, const std::vector<float>& factors) {
  const std::span<const float> gains = graph.values[norm.inputs[1]].data->values<float>();
  Range range;
  for (size_t i = 0; i < factors.size(); ++i) range = hull(range, {gains[i] * factors[i], gains[i] * factors[i]});
  return std::pow(range.max - range.min, 2);
}

void add_noise_of_reader(const Tensor& weights, const Channels& channels, const std::vector<float>& factors,
                         double span_squared, Noise& noise) {
  std::vector<double> variances;
  for (size_t i = 0; i < channels.size(); ++i) variances.push_back(channels[i].variance() * factors[i] * factors[i]);
  const AxisView view(weights.shape(), 1);
  const int64_t outputs_per_group = view.outer * view.size / std::ssize(channels);
  const float* weight = weights.values<float>().data();
  for (int64_t output = 0; output < view.outer; ++output) {
    float largest = 0;
    double variance = 0;
    const int64_t first = output / outputs_per_group * view.size;
    for (int64_t input = first; input < first + view.size; ++input) {
      for (const float* end = weight + view.inner; weight < end; ++weight) {
        const float scaled = std::abs(*weight) / factors[input];
        largest = std::max(largest, scaled);
        noise.activations += span_squared * scaled * scaled;
        variance += variances[input];
      }
    }
    noise.weights += 4 * variance * largest * largest;
  }
}

/// In a residual stream, a reader also gets the rounding noise of all earlier tensors.
Noise predict_noise(const Graph& graph, const passes::ScalableChannels& scalable, const std::vector<Channels>& tensors,
                    const std::vector<float>& factors) {
  double span_squared = 0;
  for (const Node* producer : scalable.producers) {
    if (producer->traits().is_norm) span_squared += squared_span_of_gain(graph, *producer, factors);
  }
  Noise noise;
  for (size_t i = 0; i < tensors.size(); ++i) {
    span_squared += squared_span(tensors[i], factors);
    for (const Node* reader : scalable.tensors[i].readers)
      add_noise_of_reader(*graph.values[reader->inputs[1]].data, tensors[i], factors, span_squared, noise);
  }
  return noise;
}

/// Returns how far one half of the samples exceeds the other half's ranges, if the latter alone chose the factors.
double overshoot(const std::vector<Channels>& chooser, const std::vector<Channels>& other, double strength) {
  const std::vector<float> factors = factors_for(chooser, strength);
  double most = 1;
  for (size_t i = 0; i < other.size(); ++i) {
    const double expected = peak_of(chooser[i], factors);
    const double found = peak_of(other[i], factors);
    if (found > expected) most = std::max(most, found / expected);
  }
  return most;
}

double loss_of(const Noise& noise, const Options& options) {
  if (options.mixes_activations()) return std::sqrt(noise.with_bits(8, 8) * noise.with_bits(16, 8));
  const Scheme& scheme = options.scheme;
  const int weight_bits = scheme.weights == kBlockwise4 ? 5 : scheme.weights.value_or(kUnsigned16).bits();
  return noise.with_bits(scheme.activations.value_or(kUnsigned16).bits(), weight_bits);
}

double best_strength(const Graph& graph, const passes::ScalableChannels& scalable, const Halves& halves,
                     const Options& options) {
  const std::vector<Channels> tensors = merged(halves);
  const auto loss_at = [&](double strength) {
    return loss_of(predict_noise(graph, scalable, tensors, factors_for(tensors, strength)), options);
  };
  const auto risk_at = [&](double strength) {
    return std::max(overshoot(halves[0], halves[1], strength), overshoot(halves[1], halves[0], strength));
  };
  // A gain below 1 dB is within the error of the prediction.
  double least = loss_at(0) * 0.8;
  double best = 0;
  for (const double strength : {0.25, 0.5, 0.75}) {
    // If channels are active only for some samples, scaling them up makes unseen samples clip.
    constexpr double kMostRisk = 1.25;
    if (risk_at(strength) > kMostRisk * risk_at(0)) break;
    if (const double loss = loss_at(strength); loss < least) {
      least = loss;
      best = strength;
    }
  }
  return best;
}

/// Gives the reader's weights finer steps where their channel varies most (AWQ: Lin and others, 2024). The factors go
/// by the variance, as the peaks of a gated MLP belong to a few tokens.
std::vector<float> factors_by_variance(const Channels& channels) {
  constexpr double kStrength = 0.15;
  constexpr double kLeastShare = 0.01;
  double mean = 0;
  for (const Channel& channel : channels) mean += channel.variance() / static_cast<double>(channels.size());
  if (!(mean > 0) || std::isinf(mean)) return {};
  std::vector<float> factors;
  for (const Channel& channel : channels)
    factors.push_back(static_cast<float>(std::pow(channel.variance() / mean + kLeastShare, -kStrength)));
  return factors;
}

/// Returns no factors if scaling does not pay.
std::vector<float> choose_factors(const Graph& graph, const passes::ScalableChannels& scalable, const Halves& halves,
                                  const Options& options) {
  if (scalable.is_gated) return factors_by_variance(merged(halves)[0]);
  const double strength = best_strength(graph, scalable, halves, options);
  return strength > 0 ? factors_for(merged(halves), strength) : std::vector<float>();
}

std::vector<Halves> measure_channels(const Graph& graph, const std::vector<passes::ScalableChannels>& all,
                                     const Samples& samples, engine::Weights weights) {
  constexpr size_t kEnoughSamples = 16;
  std::vector<Halves> halves(all.size());
  std::vector<ValueId> ids;
  std::vector<std::pair<size_t, size_t>> places;
  for (size_t i = 0; i < all.size(); ++i) {
    halves[i].fill(std::vector<Channels>(all[i].tensors.size()));
    for (size_t k = 0; k < all[i].tensors.size(); ++k) {
      ids.push_back(all[i].tensors[k].value);
      places.emplace_back(i, k);
    }
  }
  if (ids.empty()) return halves;
  engine::Engine engine(passes::lay_out(with_outputs(graph, ids)), {}, engine::Engine::Halves::Exact, weights);
  size_t half = 0;
  samples.spread(kEnoughSamples).for_each("Measuring channels", [&](const Tensors& sample) {
    const Tensors values = engine.run(sample);
    parallel_for(std::ssize(values), 1, [&](int64_t output, int64_t) {
      const auto [i, k] = places[output];
      observe(values[output], all[i].tensors[k].channel_axis, halves[i][half][k]);
    });
    half = 1 - half;
  });
  return halves;
}

/// Scaling a layer's inputs would move weights that are already quantized off their grid.
bool has_quantized_reader(const Graph& graph, const passes::ScalableChannels& scalable) {
  return std::ranges::any_of(scalable.tensors, [&](const passes::ScalableTensor& tensor) {
    return std::ranges::any_of(tensor.readers, [&](const Node* reader) {
      return exact_encoding(*graph.values[reader->inputs[1]].data, 0, kSigned8).has_value();
    });
  });
}

}  // namespace

Graph balance_channels(const Graph& graph, const Samples& samples, const Options& options, const Memo& memo) {
  std::vector<passes::ScalableChannels> all = passes::find_scalable_channels(graph);
  // Only narrow weights gain from scaling a gated tensor, and only 16 bits have room for its producer's scaled output.
  const bool scales_gated = options.scheme.has_narrow_weights() && options.scheme.activations == kUnsigned16;
  if (!scales_gated) std::erase_if(all, std::mem_fn(&passes::ScalableChannels::is_gated));
  std::erase_if(all, std::bind_front(has_quantized_reader, std::cref(graph)));
  const engine::Weights weights = weights_for_statistics(options);
  const std::vector<Halves> halves = memo.remember(Digest("channels").add(scales_gated, weights),
                                                   [&] { return measure_channels(graph, all, samples, weights); });
  std::vector<std::vector<float>> chosen(all.size());
  parallel_for(samples.count > 1 ? std::ssize(all) : 0, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) chosen[i] = choose_factors(graph, all[i], halves[i], options);
  });
  passes::ChannelScales scales;
  std::map<ValueId, std::string> keys;
  if (memo.shared != nullptr) keys = keys_of_layers(graph);
  for (size_t i = 0; i < all.size(); ++i) {
    const ValueId output = all[i].id();
    std::vector<float>& factors = chosen[i];
    if (keys.contains(output))
      factors = memo.shared->channel_scales.try_emplace(keys.at(output), factors).first->second;
    if (!factors.empty()) scales[graph.values[output].name] = std::move(factors);
  }
  return passes::scale_channels(graph, scales);
}

}  // namespace hexcast::quant
