#pragma once

#include <span>
#include <vector>

#include "hexcast/base/serialize.h"

namespace hexcast::quant {

/// A histogram of a tensor's magnitudes, with one bin for each power of two.
/// Each answer is right within a factor of two.
class Magnitudes {
 public:
  void add(std::span<const float> values);

  bool has_zeros() const { return counts_[0] > 0; }
  /// The smallest nonzero magnitude; infinite if all values are 0.
  double least() const;
  /// The largest magnitude; infinite if the tensor has an infinity.
  double largest() const;
  /// The share of all values that are nonzero and have a magnitude from `low` up to `high`.
  double share_between(double low, double high) const;
  /// Whether the largest values stand alone, as fillers do: all others are 0, or at least 64 times smaller.
  bool has_gap() const;

 private:
  /// The index is the float's exponent field, so the first bin counts zeros, and the last counts infinities and NaN.
  std::vector<int64_t> counts_ = std::vector<int64_t>(256);

  friend auto fields(Is<Magnitudes> auto& x) { return std::tie(x.counts_); }
};

}  // namespace hexcast::quant
