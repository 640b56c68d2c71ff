#pragma once

#include "hexcast/base/energy.h"
#include "hexcast/base/tensor.h"

namespace hexcast::analysis {

/// Whether each row along an output's last axis counts by its size, or as much as any other. A transformer's first
/// token has huge values, which would hide the errors of all other tokens.
enum class Rows : uint8_t { BySize, Alike };

/// The noise that one layer adds to a model's outputs, pooled over samples. `Errors` judges a whole model.
class Agreement {
 public:
  /// `parts` is the result of passes::label_output_parts.
  explicit Agreement(Tensors parts = {}, Rows rows = Rows::BySize) : parts_(std::move(parts)), rows_(rows) {}

  void add_sample(const Tensors& reference, const Tensors& tested);

  size_t sample_count() const { return sample_count_; }

  /// Noise over signal, summed over the outputs and their unlike parts.
  double noise_share() const;

 private:
  Tensors parts_;
  Rows rows_;
  std::vector<std::vector<Energy>> outputs_;
  size_t sample_count_ = 0;
};

/// Groups the parts for judging. If they are unlike, each part with a signal is its own group; otherwise all form one.
std::vector<std::vector<size_t>> group_unlike_parts(const std::vector<Energy>& parts);

double decibels_of(double noise_share);
/// The inverse of `decibels_of`. A figure that was not measured counts as no noise.
double noise_share_of(std::optional<double> decibels);

/// JSON has no infinity, so ±999 dB stands for it.
inline double finite_decibels(double decibels) { return std::clamp(decibels, -999.0, 999.0); }

/// Returns a text such as "41.2 dB", "exact" or "no signal".
std::string describe_sqnr(double decibels);

}  // namespace hexcast::analysis
