#pragma once

#include <cstddef>
#include <vector>

namespace hexcast {

/// An image input whose layout or dtype differs from the original model's.
struct ImageInput {
  size_t position = 0;
  bool channels_last = false;
  /// The per-channel normalization that the compiled model applies to uint8 pixels after dividing by 255. Empty for
  /// other inputs.
  std::vector<float> mean = {};
  std::vector<float> deviation = {};
};

}  // namespace hexcast
