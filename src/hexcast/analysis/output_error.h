#pragma once

#include "hexcast/analysis/figures.h"
#include "hexcast/analysis/output_traits.h"
#include "hexcast/base/energy.h"

namespace hexcast::analysis {

/// How one output differs from the reference on one sample.
struct OutputError {
  /// For each part of an output of floats. Integers have none.
  std::vector<Energy> parts = {};
  /// Of the huge number that stands for minus infinity in masked scores. It would hide all other values.
  Energy fillers = {};
  bool has_nan_in_reference = false;
  Share agreement = {};
  Share rare_agreement = {};
  /// Of pairs of scores within the sample, and of each row's best score.
  Share order = {};
  Share first_place = {};
  /// An output of one score is ranked across the samples: the reference's, and the tested one.
  std::optional<std::pair<double, double>> score = std::nullopt;
};

/// Fails unless the outputs have the same shapes. An output without traits is a plain one.
std::vector<OutputError> measure_sample(const std::vector<OutputTraits>& traits, const Tensors& reference,
                                        Tensors tested);

/// How one part of an output differs between two samples.
struct Variation {
  /// Half the squared distance. On the mean, that is the energy of one sample without the offset that they share.
  double energy = 0;
  int64_t element_count = 0;
  int64_t changed_count = 0;
};

/// The result has an item for each part.
std::vector<Variation> variation_between(const OutputTraits& traits, const Tensor& first, const Tensor& second);

/// Of the pairs whose wanted scores lie more than `tolerance` of their range apart, those that keep their order.
Share compare_order(std::span<const double> wanted, std::span<const double> found, double tolerance);

}  // namespace hexcast::analysis
