#pragma once

#include "hexcast/base/sources.h"

namespace hexcast::tasks {

/// The samples of one of a task's methods. The measured ones are made from data that calibration does not see.
struct MethodSamples {
  std::vector<SampleItem> calibration;
  std::vector<SampleItem> measured;
};

inline SampleItem sample_of(const Tensors& inputs) { return {std::vector<std::string>(inputs.size()), inputs}; }

}  // namespace hexcast::tasks
