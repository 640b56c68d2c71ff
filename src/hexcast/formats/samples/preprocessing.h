#pragma once

#include <string>

#include "hexcast/base/options.h"

namespace hexcast {

/// How an image becomes a model's input. The steps are torchvision's: resize, crop, and normalize.
struct Preprocessing {
  /// "imagenet" fills in what is not given: a resize to 8/7 of the model's size, a crop, and ImageNet's normalization.
  std::string preset = {};
  Ints resize = {};
  Ints crop = {};
  bool letterbox = false;
  /// These have one number for all channels, or one for each.
  std::vector<float> mean = {};
  std::vector<float> deviation = {};

  static constexpr const char* kGroup = "Photos";

  void declare_normalization(OptionList& options) {
    options.group(kGroup, [&] {
      options.add(&preset, "preprocess", "imagenet: torchvision's resize, crop, mean and deviation")
          .one_of({"imagenet"});
      options.add(&mean, "mean", "The mean, for values from 0 to 1, as in 0.485,0.456,0.406");
      options.add(&deviation, "std", "The standard deviation, as in 0.229,0.224,0.225");
    });
  }

  void declare(OptionList& options) {
    declare_normalization(options);
    options.group(kGroup, [&] {
      options.add(&resize, "resize", "The shorter side, or both as in 224x320");
      options.add(&crop, "crop", "A crop from the centre: one side, or both");
      options.add(&letterbox, "letterbox", "Fit the whole photo into the model's size, on grey");
    });
  }
};

}  // namespace hexcast
