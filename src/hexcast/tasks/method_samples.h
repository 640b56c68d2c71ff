#pragma once

#include <numeric>

#include "hexcast/base/sources.h"
#include "hexcast/quant/samples.h"

namespace hexcast::tasks {

/// The samples of one of a task's methods. The measured ones are made from data that calibration does not see.
struct MethodSamples {
  std::vector<SampleItem> calibration;
  std::vector<SampleItem> measured;
};

/// Returns at most `most` of the numbers below `count`.
inline std::vector<size_t> evenly_spaced(size_t count, size_t most) {
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return quant::spread(all, most);
}

inline SampleItem sample_of(const Tensors& inputs) { return {std::vector<std::string>(inputs.size()), inputs}; }

}  // namespace hexcast::tasks
