#pragma once

#include "hexcast/analysis/output_error.h"

namespace hexcast::analysis {

/// This ratio of energies is 16 times the amplitude, by which a classifier's scores hardly ever differ.
inline constexpr double kUnlikeEnergies = 256;

/// Finds the columns of an output that hold a far smaller quantity than another column, such as a rate beside a price.
/// `steps` tells, by pair of neighbouring samples and by column, how the reference changes.
///
/// The test uses quantiles, so that no outlier hides such a column. A column that is small by chance does not count:
/// one that a ReLU nearly always switches off, or one that has missed the rare peaks of a heavy-tailed output.
std::vector<size_t> find_small_columns(const std::vector<std::vector<Variation>>& steps);

}  // namespace hexcast::analysis
