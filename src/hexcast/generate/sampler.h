#pragma once

#include <random>

#include "hexcast/generate/logits.h"
#include "hexcast/generate/tokenizer/bpe.h"

namespace hexcast::generate {

/// Samples the next token. A seed gives the same tokens with every standard library. Only the first draw allocates.
class Sampler {
 public:
  /// A temperature of 0 is greedy. Any other samples from the fewest tokens whose probabilities add up to `top_p`.
  Sampler(double temperature, double top_p, uint64_t seed) : temperature_(temperature), top_p_(top_p), random_(seed) {}

  Token draw(const Logits& row);

 private:
  Token draw_from_reals(std::span<const float> logits);
  Token draw_from_levels(std::span<const uint16_t> levels, float scale);
  void weigh_levels(float scale);
  double uniform();

  double temperature_;
  double top_p_;
  std::mt19937_64 random_;

  std::vector<float> reals_;
  std::vector<std::pair<double, Token>> chances_;
  /// Both are indexed by a level's distance from the highest level of a row.
  std::vector<double> level_weights_;
  std::vector<uint32_t> level_counts_;
  float weighed_scale_ = 0;
};

}  // namespace hexcast::generate
