#include <cmath>
#include <functional>
#include <numbers>

#include "hexcast/base/json.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

/// Scales each RoPE frequency by a value from 1 / `factor` (where `kept_share` is 0) to 1 (where `kept_share` is 1).
void scale_frequencies(Rope& rope, double factor, const std::function<double(size_t pair)>& kept_share) {
  for (size_t i = 0; i < rope.frequencies.size(); ++i)
    rope.frequencies[i] *= static_cast<float>(std::lerp(1 / factor, 1.0, std::clamp(kept_share(i), 0.0, 1.0)));
}

void apply_yarn(const Json& parameters, double original, double factor, Rope& rope) {
  if (parameters.contains("mscale") || parameters.contains("mscale_all_dim")) fail("hexcast does not implement mscale");
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with_rotations = [&](double times) {
    return pairs * std::log(original / (times * kTwoPi)) / std::log(parameters.value("rope_theta", 0.0));
  };
  double low = pair_with_rotations(parameters.value("beta_fast", 32.0));
  double high = pair_with_rotations(parameters.value("beta_slow", 1.0));
  if (parameters.value("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  scale_frequencies(rope, factor,
                    [&](size_t i) { return 1 - (static_cast<double>(i) - low) / (high == low ? 0.001 : high - low); });
  rope.amplitude = parameters.value("attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
}

/// Some RoPE types change all frequencies once a text passes a length, which fixed tables and a KV cache cannot follow.
void require_within(int64_t limit, int64_t context, const std::string& type) {
  if (context > limit)
    fail("its {} RoPE changes beyond {} tokens; build with {} or less", type, limit,
         spelled("max_seq_len", std::to_string(limit)));
}

}  // namespace

Rope parse_rope(const Json& parameters, int64_t head_size, int64_t longest, int64_t context) {
  const std::string type = parameters.at("rope_type");
  const double share = std::clamp(parameters.value("partial_rotary_factor", 1.0), 0.0, 2.0);
  const auto rotated = static_cast<int64_t>(static_cast<double>(head_size) * share);
  // A proportional RoPE pairs the halves of the whole head, and leaves its slowest pairs as they are.
  const int64_t size = type == "proportional" ? std::max(head_size, rotated) : rotated;
  if (size < 2 || size > head_size || size % 2 != 0)
    fail("its rotary dimension of {} must be even, and from 2 to the head size of {}", size, head_size);
  Rope rope = {.frequencies = {}, .head_size = head_size, .trained_positions = longest};
  const double base = parameters.at("rope_theta");
  for (int64_t i = 0; i < size; i += 2)
    rope.frequencies.push_back(static_cast<float>(std::pow(base, -static_cast<double>(i) / static_cast<double>(size))));

  const int64_t original = parameters.value("original_max_position_embeddings", longest);
  const auto length = static_cast<double>(original);
  const double factor = parameters.value("factor", static_cast<double>(longest) / length);
  if (type == "linear") {
    scale_frequencies(rope, factor, [](size_t) { return 0; });
  } else if (type == "proportional") {
    scale_frequencies(rope, parameters.value("factor", 1.0), [](size_t) { return 0; });
    std::fill(rope.frequencies.begin() + rotated / 2, rope.frequencies.end(), 0);
  } else if (type == "llama3") {
    const double low = parameters.at("low_freq_factor");
    const double high = parameters.at("high_freq_factor");
    scale_frequencies(rope, factor,
                      [&](size_t i) { return (length * rope.frequencies[i] / kTwoPi - low) / (high - low); });
  } else if (type == "yarn") {
    apply_yarn(parameters, length, factor, rope);
  } else if (type == "longrope") {
    require_within(original, context, type);
    rope.trained_positions = original;
    for (size_t i = 0; i < rope.frequencies.size(); ++i)
      rope.frequencies[i] /= parameters.at("short_factor").at(i).get<float>();
    rope.amplitude =
        parameters.value("attention_factor", std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(length)));
  } else if (type == "dynamic") {
    require_within(longest, context, type);
  } else if (type != "default") {
    fail("has the rope_type {}, which hexcast does not implement", type);
  }
  return rope;
}

}  // namespace hexcast::llm
