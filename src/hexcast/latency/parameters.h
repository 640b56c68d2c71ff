#pragma once

#include <map>
#include <string>
#include <vector>

// bench/latency fits these, and writes parameters.cc.

namespace hexcast::latency {

/// The milliseconds that one unit of each kind of work adds to the estimate for the reference chip.
const std::map<std::string, double>& work_rates();

/// A roofline: a chip's latency is the cost of its calls, plus the longer of two times. One is for computing, and is
/// the reference chip's times a factor. The other is for the bytes that it moves.
struct ChipRates {
  std::string chip;
  double call_ms;
  double compute_factor;
  double ms_per_megabyte;
};

const std::vector<ChipRates>& chip_rates();

/// By what factor a measurement may lie above or below the prediction, with the compiler's estimate and without.
double spread_with_estimate();
double spread_without_estimate();

}  // namespace hexcast::latency
