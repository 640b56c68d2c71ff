#pragma once

#include <functional>

#include "hexcast/engine/step.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Returns at most `most` of the numbers, evenly spaced.
std::vector<size_t> spread(const std::vector<size_t>& numbers, size_t most);

/// Calibration data, read one sample at a time.
struct Samples {
  size_t count = 0;
  std::function<Tensors(size_t index)> read;

  /// Returns 0, 1 and so on, one for each sample.
  std::vector<size_t> numbers() const;
  /// Returns at most `most` samples, evenly spaced.
  Samples spread(size_t most) const;
  Samples picked(const std::vector<size_t>& indices) const;

  std::vector<Tensors> all() const;
  /// Passes each sample to `take` in order, and shows progress as `task`. Another thread prefetches the next sample.
  void for_each(const std::string& task, const std::function<void(const Tensors&)>& take) const;
};

/// Returns how the host engine holds the weights while it gathers statistics. The search for a target checks all that
/// follows from those, so there they need not be exact.
engine::Weights weights_for_statistics(const Options& options);

/// Takes part in another's run of the float graph.
struct Listener {
  /// Gets each layer's input, under the name of the layer's result. A convolution's input is channels-last.
  std::function<void(const std::string& layer, const Tensor& input)> take_input = nullptr;
  std::function<void()> end_sample = [] {};
};

}  // namespace hexcast::quant
