#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace hexcast {

/// Sums of squares, of a reference and of another tensor's distance from it.
struct Energy {
  double signal = 0;
  double noise = 0;
  int64_t count = 0;

  /// Where the reference is not finite, nothing counts.
  void add(double reference, double tested) {
    if (!std::isfinite(reference)) return;
    const double error = reference - tested;
    signal += reference * reference;
    noise += std::isnan(error) ? std::numeric_limits<double>::infinity() : error * error;
    ++count;
  }

  /// Nor does anything count where the reference is below `floor`.
  void add(std::span<const float> reference, std::span<const float> tested,
           float floor = std::numeric_limits<float>::lowest());
  void add(const Energy& other);
  /// 20 log10(‖reference‖ / ‖error‖): infinite if they are equal.
  double sqnr_db() const;
  /// Noise over signal, and always finite. Unlike decibels, such shares of several causes add up.
  double noise_share() const;
};

}  // namespace hexcast
