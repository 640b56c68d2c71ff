#pragma once

#include <span>

namespace hexcast::drivers {

/// Whether samples hold no sound that comes and goes as speech does: nothing at all, or only steady noise or hum.
/// Whisper makes up words for such a window.
bool is_silent(std::span<const float> samples);

}  // namespace hexcast::drivers
