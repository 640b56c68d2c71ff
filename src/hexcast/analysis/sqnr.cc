#include "hexcast/analysis/sqnr.h"

#include <numeric>

#include <cmath>

#include "hexcast/base/text.h"
#include "hexcast/passes/output_parts.h"

namespace hexcast::analysis {
namespace {

/// Divides each row of both lists by the norm of the expected row.
void normalize_rows(size_t width, std::vector<double>& expected, std::vector<double>& actual) {
  for (size_t first = 0; first < expected.size(); first += width) {
    const std::span<double> row = std::span(expected).subspan(first, width);
    const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
    for (size_t i = first; i < first + width && norm > 0; ++i) {
      expected[i] /= norm;
      actual[i] /= norm;
    }
  }
}

}  // namespace

void Agreement::add_sample(const Tensors& reference, const Tensors& tested) {
  outputs_.resize(reference.size(), {Energy()});
  for (size_t output = 0; output < reference.size(); ++output) {
    std::vector<double> expected = reference[output].to_vector<double>();
    std::vector<double> actual = tested[output].to_vector<double>();
    if (rows_ == Rows::Alike) normalize_rows(reference[output].shape().back(), expected, actual);
    const bool has_parts =
        output < parts_.size() && parts_[output].size() > 0 && parts_[output].shape() == reference[output].shape();
    const std::span<const int32_t> labels = has_parts ? parts_[output].values<int32_t>() : std::span<const int32_t>();
    if (has_parts) outputs_[output].resize(std::ranges::max(labels) + 1);
    for (size_t i = 0; i < expected.size(); ++i)
      outputs_[output][has_parts ? labels[i] : 0].add(expected[i], actual[i]);
  }
  ++sample_count_;
}

double Agreement::noise_share() const {
  double total = 0;
  for (const std::vector<Energy>& parts : outputs_) {
    for (const std::vector<size_t>& group : group_unlike_parts(parts)) {
      Energy joined;
      for (const size_t part : group) joined.add(parts[part]);
      total += joined.noise_share();
    }
  }
  return total;
}

std::vector<std::vector<size_t>> group_unlike_parts(const std::vector<Energy>& parts) {
  std::vector<size_t> all;
  std::vector<std::vector<size_t>> apart;
  std::vector<double> sizes;
  for (size_t part = 0; part < parts.size(); ++part) {
    all.push_back(part);
    if (parts[part].signal == 0) continue;
    apart.push_back({part});
    sizes.push_back(std::sqrt(parts[part].signal / static_cast<double>(parts[part].count)));
  }
  const bool are_unlike = !sizes.empty() && std::ranges::max(sizes) > passes::kUnlikeRatio * std::ranges::min(sizes);
  return are_unlike ? apart : std::vector<std::vector<size_t>>{all};
}

double decibels_of(double noise_share) { return -10 * std::log10(noise_share); }

double noise_share_of(std::optional<double> decibels) { return decibels ? std::pow(10, -*decibels / 10) : 0; }

std::string describe_sqnr(double decibels) {
  if (std::isinf(decibels)) return decibels > 0 ? "exact" : "no signal";
  return format("{:.1f} dB", decibels);
}

}  // namespace hexcast::analysis
