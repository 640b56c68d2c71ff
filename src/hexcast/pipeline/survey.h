#pragma once

#include <map>
#include <set>

#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// Goes through samples, and finds how much they can tell of a model.
class Survey {
 public:
  explicit Survey(const ir::Graph& graph);

  /// Returns whether the sample is new: neither constant nor equal to an earlier one.
  bool add(const Tensors& sample);

  size_t new_count() const { return digests_.size(); }
  size_t constant_count() const { return constant_count_; }
  size_t repeated_count() const { return repeated_count_; }

  /// How many distinct samples a target needs.
  /// Samples with few values show calibration little of a range, so more are needed.
  size_t needed_count() const;

  /// Names the inputs of which the samples leave much unused, as padded texts do.
  std::optional<std::string> describe_unused_inputs() const;

 private:
  struct Input {
    std::string name;
    std::vector<double> last = {};
    /// For each element, how often it differed from the same element of the previous sample.
    std::vector<uint32_t> changes;
  };

  std::vector<Input> inputs_;
  std::set<std::string> digests_;
  size_t constant_count_ = 0;
  size_t repeated_count_ = 0;
};

}  // namespace hexcast::pipeline
