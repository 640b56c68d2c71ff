#include "hexcast/generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "hexcast/base/error.h"

namespace hexcast::generate {

Token Sampler::draw(std::span<const float> logits) {
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (!std::isfinite(logits[best])) fail("the model's logits are not finite");
  if (temperature_ == 0) return best;

  // Even a million tokens this unlikely would hardly ever be sampled.
  constexpr double kNegligible = -25;
  std::vector<std::pair<double, Token>> chances;
  double total = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const double exponent = (logits[token] - logits[best]) / temperature_;
    if (exponent > kNegligible) total += chances.emplace_back(std::exp(exponent), token).first;
  }
  if (top_p_ < 1) {
    // Tokens below this weight cannot be in the top-p nucleus, so they need no sorting.
    const double least = std::min(total * (1 - top_p_) / static_cast<double>(chances.size()), 1.0);
    std::erase_if(chances, [&](const auto& each) { return each.first < least; });
    std::ranges::sort(chances, std::greater{});
    const double wanted = top_p_ * total;
    size_t count = 0;
    for (total = 0; count < chances.size() && (count == 0 || total < wanted); ++count) total += chances[count].first;
    chances.resize(count);
  }
  double point = total * std::ldexp(static_cast<double>(random_() >> 11), -53);
  for (const auto& [chance, token] : chances) {
    point -= chance;
    if (point < 0) return token;
  }
  return best;
}

}  // namespace hexcast::generate
