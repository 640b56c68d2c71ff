#pragma once

#include <string>
#include <vector>

#include "hexcast/ir/encoding.h"

namespace hexcast::quant {

struct Scheme {
  std::string name;
  ir::Grid activations;
  ir::Grid weights;
};

const std::vector<Scheme>& schemes();

/// Takes "8a8w" and "use_8a8w" alike. Throws a UsageError that lists the names.
Scheme find_scheme(std::string_view name);

/// How the values that a tensor had in calibration become its range.
enum class Observer : uint8_t {
  MinMax,
  MovingAverage,  ///< Of each sample's extremes, with the newest counting 1%.
  Histogram,      ///< The range with the least squared error.
};

/// By PyTorch's class name, such as "MinMaxObserver".
Observer find_observer(std::string_view name);

struct Options {
  Scheme scheme = schemes().front();
  Observer observer = Observer::MinMax;
  bool per_channel = true;
  /// Embedding tables get the weights' type and a scale for each row, in place of the activations' type.
  bool per_channel_embedding = false;
  bool symmetric_activations = false;
  double least_scale = 0;
  /// Whether the chip multiplies two 16-bit tensors.
  bool has_16x16 = true;
};

}  // namespace hexcast::quant
