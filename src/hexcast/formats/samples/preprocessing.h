#pragma once

#include <string>

#include "hexcast/base/shape.h"

namespace hexcast {

/// How a photo becomes a model's input. The steps are torchvision's, in this order.
struct Preprocessing {
  /// "imagenet" fills in what is not given: a resize to 8/7 of the model's size, a crop, and its mean and deviation.
  std::string preset = {};
  /// The shorter side; or the height and the width.
  Ints resize = {};
  /// From the centre: one side, or the height and the width.
  Ints crop = {};
  /// Fits the whole photo into the model's size, on grey.
  bool letterbox = false;
  /// Of values from 0 to 1: one for all channels, or one for each.
  std::vector<float> mean = {};
  std::vector<float> deviation = {};
};

}  // namespace hexcast
