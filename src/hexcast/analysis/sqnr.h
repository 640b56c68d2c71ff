#pragma once

#include "hexcast/base/energy.h"
#include "hexcast/base/tensor.h"

namespace hexcast::analysis {

/// How close one model's outputs are to another's, pooled over samples.
class Agreement {
 public:
  /// `parts` are those of passes::label_output_parts.
  explicit Agreement(Tensors parts = {}) : parts_(std::move(parts)) {}

  /// Fails unless the outputs have the same shapes.
  void add_sample(const Tensors& reference, const Tensors& tested);

  size_t sample_count() const { return sample_count_; }

  /// For each output, what is judged by itself: its parts, if it joins unlike ones, and else the whole.
  std::vector<std::vector<Energy>> judged() const;
  /// For each output, of its lowest part.
  std::vector<double> sqnr_db() const;
  /// Summed over all that is judged.
  double noise_share() const;

 private:
  Tensors parts_;
  std::vector<std::vector<Energy>> outputs_;
  size_t sample_count_ = 0;
};

double decibels_of(double noise_share);

/// JSON has no infinity, so ±999 dB stands for it.
inline double finite_decibels(double decibels) { return std::clamp(decibels, -999.0, 999.0); }

/// "41.2 dB", "exact" or "no signal".
std::string describe_sqnr(double decibels);

}  // namespace hexcast::analysis
