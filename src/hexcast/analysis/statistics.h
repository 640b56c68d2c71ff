#pragma once

#include <vector>

#include "hexcast/base/energy.h"

namespace hexcast::analysis {

/// The mean and the median of an empty list are 0.
double mean_of(const std::vector<double>& values);
double median_of(std::vector<double> values);
/// Returns the value below which this share of the other values lies. `values` must not be empty.
double quantile_of(std::vector<double> values, double share);

/// Returns a 95% upper confidence bound for total noise over total signal on many more samples. It needs two or more.
double noise_bound(const std::vector<Energy>& samples);

/// Returns a like bound from the number of values alone, which matters where an output has few values or is mostly off.
double few_values_bound(const std::vector<Energy>& samples, int64_t value_count);

/// Returns a 95% upper confidence bound for the mean difference between two scores, given each sample's difference.
double mean_bound(const std::vector<double>& differences);

}  // namespace hexcast::analysis
