#include "hexcast/llm/sensitivity.h"

#include <cmath>
#include <numeric>

#include "hexcast/generate/sampler.h"
#include "hexcast/kernels/linear.h"
#include "hexcast/llm/graph.h"

namespace hexcast::llm {
namespace {

/// Gives the gradients whose covariance is the Fisher information of the next token, which is the curvature of the KL
/// divergence. The difference between the head's rows for two sampled tokens has that, and needs no second matmul.
class HeadGradients {
 public:
  HeadGradients(const Config& config, const Weights& weights)
      : config_(config),
        gains_(weights({Role::FinalNorm}, {config.width}).value().data.value()),
        head_(weights({Role::Head}, config.shape_of({Role::Head})).value().data.value()),
        bias_(weights({Role::Head, 0, true}, {config.vocabulary})) {}

  Tensor operator()(const Tensor& hidden) {
    const int64_t rows = hidden.size() / config_.width;
    Tensor normed = hidden.clone();
    Tensor gradient(DType::F32, hidden.shape());
    std::vector<float> factors;
    for (int64_t row = 0; row < rows; ++row) factors.push_back(normalize(row_of(normed, row)));

    constexpr int64_t kRowsAtOnce = 128;
    std::vector<float> rare_gains(rows);
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const Tensor logits = logits_of(row_of(normed, first).data(), std::min(kRowsAtOnce, rows - first));
      for (int64_t row = first; row < first + logits.shape()[0]; ++row) {
        const generate::Logits own = generate::Logits::of(logits).row(row - first);
        const std::array tokens = {sampler_.draw(own), sampler_.draw(own)};
        const std::span<const float> one = row_of(head_, tokens[0]);
        const std::span<const float> other = row_of(head_, tokens[1]);
        const std::span<float> result = row_of(gradient, row);
        for (size_t i = 0; i < result.size(); ++i)
          result[i] = (one[i] - other[i]) * gains_.values<float>()[i] * factors[row];
        if (tokens[0] != tokens[1]) rare_gains[row] = rare_gain(tokens[0]) + rare_gain(tokens[1]);
      }
    }
    noise_of_rare_tokens_ += pipeline::noise_of_rounding(normed, rare_gains);
    return gradient;
  }

  double noise_of_rare_tokens() const { return noise_of_rare_tokens_; }

 private:
  std::span<float> row_of(Tensor& matrix, int64_t row) const {
    return matrix.mutable_values<float>().subspan(row * config_.width, config_.width);
  }

  /// Applies the final norm, and returns its factor.
  float normalize(std::span<float> row) const {
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const auto factor = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(row.size()) + config_.epsilon));
    std::ranges::transform(row, gains_.values<float>(), row.begin(),
                           [&](float x, float gain) { return x * gain * factor; });
    return factor;
  }

  Tensor logits_of(const float* normed, int64_t rows) const {
    kernels::LinearWeights weights = {config_.vocabulary, config_.width, head_.values<float>().data()};
    if (bias_) weights.bias = bias_->data->values<float>().data();
    Tensor logits(DType::F32, {rows, config_.vocabulary});
    kernels::apply_linear(normed, rows, weights, logits.mutable_values<float>().data());
    if (!config_.logit_cap) return logits;
    for (float& logit : logits.mutable_values<float>())
      logit = static_cast<float>(*config_.logit_cap) * std::tanh(logit);
    return logits;
  }

  float rare_gain(generate::Token token) {
    if (token < config_.common_tokens) return 0;
    const std::span<const float> row = row_of(head_, token);
    return std::inner_product(row.begin(), row.end(), row.begin(), 0.0F) / static_cast<float>(row.size());
  }

  const Config& config_;
  Tensor gains_;
  Tensor head_;
  std::optional<ir::Value> bias_;
  generate::Sampler sampler_ = {1, 1, 0};
  double noise_of_rare_tokens_ = 0;
};

/// Returns how many weights may have 8 bits. `in_head` counts the blockwise weights of a split LM head. With those, a
/// decode step reads up to a tenth more than it does with llama.cpp's Q4_0.
double count_of_wide_weights(double in_blocks, double in_head) {
  constexpr double kShareWithPlainWeights = 0.05;
  if (in_head == 0) return kShareWithPlainWeights * in_blocks;
  // A small model loses more at 4 bits, and its bytes matter less.
  const double share = std::clamp(0.28 - 0.09 * std::log10(in_blocks / 1e8), 0.17, 0.28);
  return std::max(share * in_blocks, kShareWithPlainWeights * in_blocks + in_head);
}

}  // namespace

std::vector<pipeline::LayerNoise> noises_of_layers(const Config& config, const Weights& weights,
                                                   const pipeline::BlockModel& model, const quant::Samples& samples) {
  constexpr int64_t kEnoughTokens = 2048;
  const int64_t window = samples.read(0).front().size();
  pipeline::LayerNoise head = {kRareLogits, 0,
                               static_cast<double>((config.vocabulary - config.common_tokens) * config.width)};
  std::vector<pipeline::LayerNoise> noises =
      estimate_noises(model, samples, divide_up(kEnoughTokens, window), [&](const Tensors& hidden) {
        HeadGradients gradient_for(config, weights);
        Tensors gradients;
        for (const Tensor& each : hidden) gradients.push_back(gradient_for(each));
        head.noise = gradient_for.noise_of_rare_tokens();
        return gradients;
      });
  // GPTQ halves the noise of most layers, but hardly that of a down projection, whose inputs are nearly uncorrelated.
  constexpr double kUncancelledNoise = 1.7;
  std::set<std::string> down_projections;
  for (size_t block = 0; block < config.blocks.size(); ++block)
    down_projections.insert(tensor_name(block, output_name(config, Role::Down)));
  for (pipeline::LayerNoise& layer : noises) {
    if (down_projections.contains(layer.tensor)) layer.noise *= kUncancelledNoise;
  }
  if (config.common_tokens > 0) noises.push_back(head);
  return noises;
}

std::set<std::string> choose_wide_layers(std::vector<pipeline::LayerNoise> noises) {
  double in_blocks = 0;
  double in_head = 0;
  for (const pipeline::LayerNoise& layer : noises)
    (layer.tensor == kRareLogits ? in_head : in_blocks) += layer.weight_count;
  return search::most_sensitive_layers(std::move(noises), count_of_wide_weights(in_blocks, in_head));
}

}  // namespace hexcast::llm
