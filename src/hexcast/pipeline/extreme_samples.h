#pragma once

#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// The NPU's faults show at the ends of a range: on the largest values, on the most negative ones, and where a whole
/// tensor is tiny. This class runs the float graph on samples, and then chooses those that reach such ends.
class ExtremeSamples {
 public:
  ExtremeSamples(const ir::Graph& graph, const quant::Samples& samples);

  /// Returns the candidate, not chosen before, that goes furthest beyond all samples that were chosen.
  std::optional<size_t> choose(const std::vector<size_t>& candidates);

 private:
  /// For each sample and each end of a tensor's range: how far the end lies beyond the median,
  /// as a share of the largest magnitude.
  std::vector<std::vector<float>> excesses_;
  std::vector<float> covered_;
  std::vector<bool> is_chosen_;
};

}  // namespace hexcast::pipeline
