#include "hexcast/analysis/statistics.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace hexcast::analysis {
namespace {

/// The quantile of Student's t at 97.5%. The search takes the first model that passes, which costs the other 2.5%.
double student_t(size_t degrees) {
  constexpr std::array kFirst = {12.71, 4.30, 3.18, 2.78, 2.57};
  return degrees <= kFirst.size() ? kFirst.at(degrees - 1) : 1.96 + 2.9 / static_cast<double>(degrees);
}

double error_of_mean(const std::vector<double>& values) {
  const double mean = mean_of(values);
  const auto count = static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1) / count);
}

/// Returns Kish's effective sample size as a share of the count: 1 if all have equal energies.
double effective_share(const std::vector<Energy>& samples, double Energy::* energy) {
  double sum = 0;
  double squares = 0;
  for (const Energy& sample : samples) {
    sum += sample.*energy;
    squares += sample.*energy * sample.*energy;
  }
  return squares > 0 && std::isfinite(squares) ? sum * sum / squares / static_cast<double>(samples.size()) : 1;
}

/// Returns the standard deviation of the logarithm of noise / signal, for so many values.
double deviation_of_ratio(double value_count) {
  // The logarithm of a sum of n squares has a variance of 2 / n, and both the noise and the signal are such sums.
  // That holds for independent normal values. A model's outputs are correlated, and their tails may be heavier.
  constexpr double kBeyondNormal = 1.5;
  return kBeyondNormal * std::sqrt(4 / std::max(value_count, 1.0));
}

}  // namespace

double mean_of(const std::vector<double>& values) {
  return values.empty() ? 0 : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double quantile_of(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

double mean_bound(const std::vector<double>& differences) {
  return mean_of(differences) + student_t(differences.size() - 1) * error_of_mean(differences);
}

double noise_bound(const std::vector<Energy>& samples) {
  Energy total;
  for (const Energy& sample : samples) total.add(sample);
  if (total.noise == 0 || !std::isfinite(total.noise)) return total.noise;
  const double ratio = total.noise / total.signal;
  const auto count = static_cast<double>(samples.size());
  // The delta method gives the error of a ratio of two means.
  std::vector<double> residuals;
  for (const Energy& sample : samples)
    residuals.push_back((sample.noise - ratio * sample.signal) * count / total.signal);
  // A few samples may be alike by chance. So the margin is at least two standard deviations of a mean of this many
  // squares, assuming that at most 50 in a sample are independent.
  const double independent = std::clamp(static_cast<double>(total.count), 1.0, 50 * count);
  // Among few values, the signal is as uncertain as the noise. But the samples are independent of each other.
  const double of_few_values = std::min(deviation_of_ratio(static_cast<double>(total.count)), std::sqrt(4 / count));
  const double deviation = std::max(std::sqrt(2 / independent), of_few_values);
  const double margin = std::max(mean_bound(residuals) / ratio, 2 * deviation);
  // The noise is skewed to the right, so a normal interval is too short. This adds the quadratic term of exp(margin).
  const double skew = std::pow(std::min(margin, 1.0), 2) / 2;
  return ratio * (1 + margin + skew);
}

double few_values_bound(const std::vector<Energy>& samples, int64_t value_count) {
  Energy total;
  for (const Energy& sample : samples) total.add(sample);
  if (value_count == 0 || total.signal == 0) return 0;
  // Where a few samples hold most of the signal or of the noise, the others tell little. Up to this many values, that
  // is so by chance, and the margin below allows for it.
  constexpr double kFewValues = 32;
  const auto count = static_cast<double>(value_count);
  const double share = std::min(effective_share(samples, &Energy::signal), effective_share(samples, &Energy::noise));
  const double effective_count = std::max(std::min(count, kFewValues), count * share);
  const auto degrees = static_cast<size_t>(std::max<int64_t>(value_count, 2));
  return total.noise / total.signal * std::exp(student_t(degrees) * deviation_of_ratio(effective_count));
}

}  // namespace hexcast::analysis
