#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::drivers {

inline constexpr int64_t kSampleRate = 16000;
/// The samples from one frame of features to the next.
inline constexpr int64_t kHopLength = 160;

/// Whisper's log-mel features as [bins, frames]. The samples are padded with zeros to at least `least_frames`.
Tensor log_mel(std::span<const float> samples, int64_t bins, int64_t least_frames);

}  // namespace hexcast::drivers
