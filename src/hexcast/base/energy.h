#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace hexcast {

/// The signal and noise energy for an SQNR: the sums of squares of a reference, and of a tested tensor's error.
struct Energy {
  double signal = 0;
  double noise = 0;
  int64_t count = 0;

  /// Skips an element whose reference is not finite.
  void add(double reference, double tested) {
    if (!std::isfinite(reference)) return;
    const double error = reference - tested;
    signal += reference * reference;
    noise += std::isnan(error) ? std::numeric_limits<double>::infinity() : error * error;
    ++count;
  }

  /// Also skips the elements whose reference is below `floor`.
  void add(std::span<const float> reference, std::span<const float> tested,
           float floor = std::numeric_limits<float>::lowest());
  void add(const Energy& other);
  /// Returns 20 log10(‖reference‖ / ‖error‖), which is infinite if there is no error.
  double sqnr_db() const;
  /// Returns noise / signal, capped to stay finite. Unlike decibels, these ratios add up over several sources of noise.
  double noise_share() const;
};

}  // namespace hexcast
