#pragma once

#include <random>
#include <span>

#include "hexcast/generate/tokenizer/bpe.h"

namespace hexcast::generate {

/// Samples the next token. A seed gives the same tokens with every standard library.
class Sampler {
 public:
  /// A temperature of 0 is greedy. Any other samples from the fewest tokens whose probabilities add up to `top_p`.
  Sampler(double temperature, double top_p, uint64_t seed) : temperature_(temperature), top_p_(top_p), random_(seed) {}

  Token draw(std::span<const float> logits);

 private:
  double temperature_;
  double top_p_;
  std::mt19937_64 random_;
};

}  // namespace hexcast::generate
