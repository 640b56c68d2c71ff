#include "hexcast/analysis/sqnr.h"

#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/passes/output_parts.h"

namespace hexcast::analysis {

void Agreement::add_sample(const Tensors& reference, const Tensors& tested) {
  if (reference.size() != tested.size()) {
    fail("one model has {} and the other {}; compare files of the same model", count_of(reference.size(), "output"),
         tested.size());
  }
  outputs_.resize(reference.size(), {Energy()});
  for (size_t output = 0; output < reference.size(); ++output) {
    if (reference[output].shape() != tested[output].shape()) {
      fail("output {} has shape {} in one model and {} in the other; compare files of the same model", output,
           to_string(reference[output].shape()), to_string(tested[output].shape()));
    }
    const std::vector<double> expected = reference[output].to_vector<double>();
    const std::vector<double> actual = tested[output].to_vector<double>();
    const bool has_parts =
        output < parts_.size() && parts_[output].size() > 0 && parts_[output].shape() == reference[output].shape();
    const std::span<const int32_t> labels = has_parts ? parts_[output].values<int32_t>() : std::span<const int32_t>();
    if (has_parts) outputs_[output].resize(std::ranges::max(labels) + 1);
    for (size_t i = 0; i < expected.size(); ++i)
      outputs_[output][has_parts ? labels[i] : 0].add(expected[i], actual[i]);
  }
  ++sample_count_;
}

std::vector<std::vector<Energy>> Agreement::judged() const {
  std::vector<std::vector<Energy>> result;
  for (std::vector<Energy> parts : outputs_) {
    Energy whole;
    for (const Energy& part : parts) whole.add(part);
    std::erase_if(parts, [](const Energy& part) { return part.signal == 0; });
    const auto size_of_values = [](const Energy& part) {
      return std::sqrt(part.signal / static_cast<double>(part.count));
    };
    const bool are_unlike =
        !parts.empty() && size_of_values(std::ranges::max(parts, {}, size_of_values)) >
                              passes::kUnlikeRatio * size_of_values(std::ranges::min(parts, {}, size_of_values));
    result.push_back(are_unlike ? parts : std::vector{whole});
  }
  return result;
}

std::vector<double> Agreement::sqnr_db() const {
  std::vector<double> result;
  for (const std::vector<Energy>& parts : judged())
    result.push_back(std::ranges::min(parts, {}, &Energy::sqnr_db).sqnr_db());
  return result;
}

double Agreement::noise_share() const {
  double total = 0;
  for (const std::vector<Energy>& parts : judged()) {
    for (const Energy& part : parts) total += part.noise_share();
  }
  return total;
}

double decibels_of(double noise_share) { return -10 * std::log10(noise_share); }

std::string describe_sqnr(double decibels) {
  if (std::isinf(decibels)) return decibels > 0 ? "exact" : "no signal";
  return format("{:.1f} dB", decibels);
}

}  // namespace hexcast::analysis
