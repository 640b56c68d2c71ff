#pragma once

#include "hexcast/analysis/figures.h"
#include "hexcast/analysis/output_traits.h"
#include "hexcast/base/energy.h"

namespace hexcast::analysis {

/// How one output differs from the reference on one sample.
struct OutputError {
  /// The signal and noise of each part of a float output. Integer outputs have none.
  std::vector<Energy> parts = {};
  /// The signal and noise of the huge number that stands for minus infinity in masked scores. It is kept apart, as it
  /// would hide all other values.
  Energy fillers = {};
  /// The other values, if a huge one may be either a masked score or a real value. `parts` then holds both.
  Energy beside_huge_value = {};
  bool has_nan_in_reference = false;
  Share agreement = {};
  Share rare_agreement = {};
  /// How many pairs of scores within the sample keep their order, and how many rows keep their best score.
  Share order = {};
  Share first_place = {};
  /// The reference's score and the tested score, for an output of a single score. It is ranked across the samples.
  std::optional<std::pair<double, double>> score = std::nullopt;
};

/// Fails unless the outputs have the same shapes. An output without traits is a plain one.
std::vector<OutputError> measure_sample(const std::vector<OutputTraits>& traits, const Tensors& reference,
                                        Tensors tested);

/// How one part of an output differs between two samples.
struct Variation {
  /// Half the squared distance. On average, that is the energy of one sample without the offset that the samples share.
  double energy = 0;
  int64_t element_count = 0;
  int64_t changed_count = 0;
};

/// The result has an item for each part.
std::vector<Variation> variation_between(const OutputTraits& traits, const Tensor& first, const Tensor& second);

/// Counts the pairs that keep their order, among those whose wanted scores differ by over `tolerance` of their range.
Share compare_order(std::span<const double> wanted, std::span<const double> found, double tolerance);

}  // namespace hexcast::analysis
