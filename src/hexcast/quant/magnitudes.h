#pragma once

#include <span>
#include <vector>

#include "hexcast/base/serialize.h"

namespace hexcast::quant {

/// How many of a tensor's values lie between each two powers of two. Each answer is right within a factor of two.
class Magnitudes {
 public:
  void add(std::span<const float> values);

  bool has_zeros() const { return counts_[0] > 0; }
  /// Of those that are not 0. Infinite if there are none.
  double least() const;
  /// Infinite if the tensor has an infinity.
  double largest() const;
  /// The share of all values that are not 0, and lie from `low` up to `high`.
  double share_between(double low, double high) const;
  /// Whether the largest values stand alone, as fillers do: all others are 0, or at least 64 times smaller.
  bool has_gap() const;

 private:
  /// By the exponent's bits, so the first counts zeros, and the last infinities and NaN.
  std::vector<int64_t> counts_ = std::vector<int64_t>(256);

  friend auto fields(Is<Magnitudes> auto& x) { return std::tie(x.counts_); }
};

}  // namespace hexcast::quant
