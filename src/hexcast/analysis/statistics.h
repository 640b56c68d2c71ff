#pragma once

#include <vector>

#include "hexcast/base/energy.h"

namespace hexcast::analysis {

/// Both are 0 for no values.
double mean_of(const std::vector<double>& values);
double median_of(std::vector<double> values);
/// The value below which this share of the others lies. There must be at least one.
double quantile_of(std::vector<double> values, double share);

/// From two or more samples: what total noise over total signal stays below on many more, with 95% confidence.
double noise_bound(const std::vector<Energy>& samples);

/// From each sample's difference between two scores: what their mean stays below on many more, with 95% confidence.
double mean_bound(const std::vector<double>& differences);

}  // namespace hexcast::analysis
