#include "hexcast/analysis/small_columns.h"

#include <cmath>

#include "hexcast/analysis/statistics.h"

namespace hexcast::analysis {
namespace {

/// The quantiles of the energy by which a column changes from one sample to the next.
struct ColumnSteps {
  size_t column;
  double low;
  double median;
  double high;
};

/// The result is empty for a column whose values hardly ever change.
std::optional<ColumnSteps> summarize_column(const std::vector<std::vector<Variation>>& steps, size_t column) {
  std::vector<double> energies;
  int64_t element_count = 0;
  int64_t changed_count = 0;
  for (const std::vector<Variation>& step : steps) {
    element_count += step[column].element_count;
    changed_count += step[column].changed_count;
    if (step[column].energy > 0) energies.push_back(step[column].energy);
  }
  constexpr size_t kFewestSteps = 4;
  if (energies.size() < kFewestSteps || 4 * changed_count < element_count) return std::nullopt;
  return ColumnSteps{column, quantile_of(energies, 0.2), quantile_of(energies, 0.5), quantile_of(energies, 0.8)};
}

}  // namespace

std::vector<size_t> find_small_columns(const std::vector<std::vector<Variation>>& steps) {
  std::vector<ColumnSteps> columns;
  std::vector<double> spreads;
  for (size_t column = 0; !steps.empty() && column < steps.front().size(); ++column) {
    const std::optional<ColumnSteps> summary = summarize_column(steps, column);
    if (!summary) continue;
    columns.push_back(*summary);
    spreads.push_back(summary->high / summary->median);
  }
  constexpr double kNormalSpread = 4;
  constexpr double kSpreadOfRarePeaks = 100;
  const double spread = median_of(spreads);
  if (columns.empty() || spread > kSpreadOfRarePeaks) return {};

  // The limit grows for few samples of a wide distribution, which differ by more.
  const double least_ratio =
      kUnlikeEnergies * std::pow(std::max(spread / kNormalSpread, 1.0), 32 / static_cast<double>(steps.size()));
  const ColumnSteps largest = std::ranges::max(columns, {}, &ColumnSteps::median);
  std::vector<size_t> small;
  for (const ColumnSteps& each : columns) {
    if (least_ratio * each.median < largest.median && 4 * each.high < largest.low) small.push_back(each.column);
  }
  return small;
}

}  // namespace hexcast::analysis
