#include "hexcast/generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

/// Even a million tokens whose probabilities have this logarithm would hardly ever be sampled.
constexpr double kNegligible = -25;

uint16_t highest_of(std::span<const uint16_t> levels) {
  // Compilers vectorize a loop of a fixed length.
  constexpr size_t kLanes = 32;
  std::array<uint16_t, kLanes> lanes = {};
  for (; levels.size() >= kLanes; levels = levels.subspan(kLanes)) {
    for (size_t i = 0; i < kLanes; ++i) lanes[i] = std::max(lanes[i], levels[i]);
  }
  for (const uint16_t level : levels) lanes[0] = std::max(lanes[0], level);
  return std::ranges::max(lanes);
}

}  // namespace

Token Sampler::draw(const Logits& row) {
  const auto count = static_cast<size_t>(row.vocabulary);
  if (row.dtype == DType::U16 && row.scale > 0)
    return draw_from_levels({reinterpret_cast<const uint16_t*>(row.bytes.data()), count}, row.scale);
  if (row.dtype == DType::F32) return draw_from_reals({reinterpret_cast<const float*>(row.bytes.data()), count});
  reals_.resize(count);
  row.convert_to(reals_);
  return draw_from_reals(reals_);
}

double Sampler::uniform() { return std::ldexp(static_cast<double>(random_() >> 11), -53); }

Token Sampler::draw_from_reals(std::span<const float> logits) {
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (!std::isfinite(logits[best])) fail("the model's logits are not finite");
  if (temperature_ == 0) return best;

  chances_.clear();
  chances_.reserve(logits.size());
  double total = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const double exponent = (logits[token] - logits[best]) / temperature_;
    if (exponent > kNegligible) total += chances_.emplace_back(std::exp(exponent), token).first;
  }
  if (top_p_ < 1) {
    // Tokens below this weight cannot be in the top-p nucleus, so they need no sorting.
    const double least = std::min(total * (1 - top_p_) / static_cast<double>(chances_.size()), 1.0);
    std::erase_if(chances_, [&](const auto& each) { return each.first < least; });
    std::ranges::sort(chances_, std::greater{});
    const double wanted = top_p_ * total;
    size_t count = 0;
    for (total = 0; count < chances_.size() && (count == 0 || total < wanted); ++count) total += chances_[count].first;
    chances_.resize(count);
  }
  double point = total * uniform();
  for (const auto& [chance, token] : chances_) {
    point -= chance;
    if (point < 0) return token;
  }
  return best;
}

void Sampler::weigh_levels(float scale) {
  if (scale == weighed_scale_) return;
  weighed_scale_ = scale;
  level_weights_ = {1};
  for (int distance = 1; distance <= UINT16_MAX; ++distance) {
    const double exponent = -distance * static_cast<double>(scale) / temperature_;
    if (!(exponent > kNegligible)) break;
    level_weights_.push_back(std::exp(exponent));
  }
  // The last count is of all negligible tokens.
  level_counts_.resize(level_weights_.size() + 1);
}

/// Tokens at one level are equally likely. So counting the tokens at each level sorts them, and no logit is converted.
Token Sampler::draw_from_levels(std::span<const uint16_t> levels, float scale) {
  const uint16_t highest = highest_of(levels);
  if (temperature_ == 0) return static_cast<Token>(std::ranges::find(levels, highest) - levels.begin());

  weigh_levels(scale);
  const size_t negligible = level_weights_.size();
  std::ranges::fill(level_counts_, 0);
  for (const uint16_t level : levels) ++level_counts_[std::min<size_t>(highest - level, negligible)];
  const auto weight_at = [&](size_t distance) { return level_counts_[distance] * level_weights_[distance]; };
  double total = 0;
  for (size_t distance = 0; distance < negligible; ++distance) total += weight_at(distance);

  // The nucleus ends at the level `last`, of whose tokens it may hold only some.
  const double wanted = top_p_ * total;
  size_t last = 0;
  double nucleus = 0;
  for (; last + 1 < negligible && nucleus + weight_at(last) < wanted; ++last) nucleus += weight_at(last);
  const double needed = std::max(std::ceil((wanted - nucleus) / level_weights_[last]), 1.0);
  level_counts_[last] = static_cast<uint32_t>(std::min<double>(needed, level_counts_[last]));
  nucleus += weight_at(last);

  double point = nucleus * uniform();
  size_t distance = 0;
  for (; distance <= last && point >= weight_at(distance); ++distance) point -= weight_at(distance);
  if (distance > last) return static_cast<Token>(std::ranges::find(levels, highest) - levels.begin());

  // As in `draw_from_reals`, the higher id comes first among equally likely tokens.
  uint32_t rank = std::min(static_cast<uint32_t>(point / level_weights_[distance]), level_counts_[distance] - 1);
  const auto chosen = static_cast<uint16_t>(highest - distance);
  auto token = static_cast<Token>(levels.size());
  while (levels[--token] != chosen || rank-- > 0) {
  }
  return token;
}

}  // namespace hexcast::generate
