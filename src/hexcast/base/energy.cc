#include "hexcast/base/energy.h"

#include <algorithm>

namespace hexcast {

void Energy::add(std::span<const float> reference, std::span<const float> tested, float floor) {
  Energy sums;
  for (size_t i = 0; i < reference.size(); ++i) {
    if (reference[i] >= floor) sums.add(reference[i], tested[i]);
  }
  add(sums);
}

void Energy::add(const Energy& other) {
  signal += other.signal;
  noise += other.noise;
  count += other.count;
}

double Energy::sqnr_db() const {
  return noise == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal / noise);
}

double Energy::noise_share() const {
  constexpr double kHopeless = 1e6;
  return noise > 0 ? std::min(noise / signal, kHopeless) : 0;
}

}  // namespace hexcast
