#include "hexcast/analysis/sqnr.h"

#include <cmath>
#include <limits>

#include "hexcast/base/error.h"

namespace hexcast::analysis {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

void Agreement::add_sample(const Tensors& reference, const Tensors& tested) {
  if (reference.size() != tested.size()) {
    fail("one model has {} and the other {}; compare files of the same model", count_of(reference.size(), "output"),
         tested.size());
  }
  outputs_.resize(reference.size());
  for (size_t output = 0; output < reference.size(); ++output) {
    if (reference[output].shape() != tested[output].shape()) {
      fail("output {} has shape {} in one model and {} in the other; compare files of the same model", output,
           to_string(reference[output].shape()), to_string(tested[output].shape()));
    }
    const std::vector<double> expected = reference[output].to_vector<double>();
    const std::vector<double> actual = tested[output].to_vector<double>();
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      const double error = expected[i] - actual[i];
      outputs_[output].signal += expected[i] * expected[i];
      outputs_[output].noise += std::isnan(error) ? kInfinity : error * error;
    }
  }
  ++sample_count_;
}

std::vector<double> Agreement::sqnr_db() const {
  std::vector<double> result;
  for (const Energy& output : outputs_)
    result.push_back(output.noise == 0 ? kInfinity : 10 * std::log10(output.signal / output.noise));
  return result;
}

std::string describe_sqnr(double decibels) {
  if (std::isinf(decibels)) return decibels > 0 ? "exact" : "no signal";
  return format("{:.1f} dB", decibels);
}

}  // namespace hexcast::analysis
