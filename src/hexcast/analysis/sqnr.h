#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::analysis {

/// How close one model's outputs are to another's, pooled over samples.
class Agreement {
 public:
  /// Fails unless the outputs have the same shapes.
  void add_sample(const Tensors& reference, const Tensors& tested);

  size_t sample_count() const { return sample_count_; }

  /// 20 log10(‖reference‖ / ‖error‖) of each output: infinite if they are equal. Where the reference is not finite,
  /// nothing counts.
  std::vector<double> sqnr_db() const;

 private:
  struct Energy {
    double signal = 0;
    double noise = 0;
  };

  std::vector<Energy> outputs_;
  size_t sample_count_ = 0;
};

/// "41.2 dB", "exact" or "no signal".
std::string describe_sqnr(double decibels);

}  // namespace hexcast::analysis
