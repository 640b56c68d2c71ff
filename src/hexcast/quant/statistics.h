#pragma once

#include <span>

#include "hexcast/kernels/pointwise.h"
#include "hexcast/quant/memo.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// The lowest and the highest value of each sample, which tell how fast a tensor's tails fall off.
class Tails {
 public:
  /// Values of `limit` or more in magnitude do not count.
  void add_sample(std::span<const float> values, float limit);
  void add_sample(const ir::Range& extremes);
  /// Returns the observed range, with each end moved out by `lengths` times the length of its tail. Unlike other
  /// ranges, it need not hold zero.
  ir::Range reach(double lengths) const;

  /// Returns the range beyond which lie only the samples that give the tails their lengths.
  ir::Range body() const;

 private:
  std::vector<double> highest_;
  std::vector<double> negated_lowest_;

  friend auto fields(Is<Tails> auto& x) { return std::tie(x.highest_, x.negated_lowest_); }
};

/// What one tensor held over the calibration samples. Infinities, and values of `limit` or more in magnitude, do not
/// count: an encoding saturates there.
class Statistics {
 public:
  Statistics() = default;
  /// For the search, the histogram of a large tensor counts only some of the later samples, and its range allows for
  /// fresh samples with higher peaks.
  Statistics(Observer observer, float limit, bool is_for_search = false)
      : observer_(observer), limit_(limit), is_for_search_(is_for_search) {}

  /// If the extremes of the finite values are `known`, passing them saves a pass over the values.
  void add_sample(std::span<const float> values, const std::optional<kernels::Extremes>& known = std::nullopt);
  ir::Range range(const ir::Grid& grid) const;
  /// The observed range, before any clipping by the histogram.
  ir::Range extremes() const { return range_.value_or(ir::Range()); }
  /// These are empty unless the statistics are for the search.
  const Tails& tails() const { return tails_; }

 private:
  /// A value, and how often it occurs.
  using Bin = std::pair<double, double>;

  int weight_of(const ir::Range& sample, int64_t size);
  void add_to_histogram(std::span<const float> values, double magnitude, int weight);
  std::vector<Bin> expected_bins() const;
  ir::Range least_error_range(const ir::Grid& grid) const;

  Observer observer_ = Observer::MinMax;
  float limit_ = 0;
  bool is_for_search_ = false;
  int64_t sample_count_ = 0;
  std::optional<ir::Range> range_;
  /// A histogram with equal bins from -reach to reach. The reach is a power of two, so widening it merges whole bins.
  std::vector<double> counts_;
  double reach_ = 0;
  Tails tails_;

  friend auto fields(Is<Statistics> auto& x) {
    return std::tie(x.observer_, x.limit_, x.range_, x.counts_, x.reach_, x.tails_);
  }
};

}  // namespace hexcast::quant
