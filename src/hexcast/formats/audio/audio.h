#pragma once

#include <vector>

#include "hexcast/base/file.h"

namespace hexcast::formats {

/// Reads WAV, FLAC, MP3, or Ogg with Vorbis or Opus. Returns the mean of the channels at this sample rate. Fails on a
/// recording that is empty, cut short or damaged.
std::vector<float> read_audio(const Path& path, int64_t sample_rate);

}  // namespace hexcast::formats
