#pragma once

#include <limits>

#include "hexcast/base/tensor.h"

namespace hexcast::analysis {

/// Sums of squares.
struct Energy {
  double signal = 0;
  double noise = 0;
  int64_t count = 0;

  /// Where the reference is not finite, or is below `floor`, nothing counts.
  void add(std::span<const float> reference, std::span<const float> tested,
           float floor = std::numeric_limits<float>::lowest());
  void add(const Energy& other);
  /// 20 log10(‖reference‖ / ‖error‖): infinite if they are equal.
  double sqnr_db() const;
};

/// How close one model's outputs are to another's, pooled over samples.
class Agreement {
 public:
  /// `parts` are those of passes::label_output_parts.
  explicit Agreement(Tensors parts = {}) : parts_(std::move(parts)) {}

  /// Fails unless the outputs have the same shapes.
  void add_sample(const Tensors& reference, const Tensors& tested);

  size_t sample_count() const { return sample_count_; }

  /// For each output, what is judged by itself: its parts, if it joins unlike ones, and else the whole.
  std::vector<std::vector<Energy>> judged() const;
  /// For each output, of its lowest part.
  std::vector<double> sqnr_db() const;
  /// Noise over signal, summed over all that is judged. Unlike decibels, such shares of several causes add up.
  double noise_share() const;

 private:
  Tensors parts_;
  std::vector<std::vector<Energy>> outputs_;
  size_t sample_count_ = 0;
};

double decibels_of(double noise_share);

/// "41.2 dB", "exact" or "no signal".
std::string describe_sqnr(double decibels);

}  // namespace hexcast::analysis
