#pragma once

#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// The NPU's faults show at the ends of a range: on the largest values, on the most negative ones, and where a whole
/// tensor is tiny. This class runs the float graph on samples, and then chooses those that reach such ends.
class ExtremeSamples {
 public:
  ExtremeSamples(const ir::Graph& graph, const quant::Samples& samples);

  /// Of the candidates that were not chosen before, the one that goes furthest beyond all that were.
  std::optional<size_t> choose(const std::vector<size_t>& candidates);

 private:
  /// By sample and end of a tensor's range: how far it lies beyond the median, as a share of the largest magnitude.
  std::vector<std::vector<float>> excesses_;
  std::vector<float> covered_;
  std::vector<bool> is_chosen_;
};

}  // namespace hexcast::pipeline
