#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace hexcast {

/// Whether floats can be sound. A loud mix may pass 1, but far larger values are integers that were not scaled.
inline bool are_audio_samples(std::span<const float> samples) {
  return std::ranges::all_of(samples, [](float sample) { return std::abs(sample) <= 32; });
}

}  // namespace hexcast
