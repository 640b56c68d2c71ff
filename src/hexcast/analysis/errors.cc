#include "hexcast/analysis/errors.h"

#include <cmath>
#include <functional>
#include <utility>

#include "hexcast/analysis/small_columns.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/analysis/statistics.h"

namespace hexcast::analysis {
namespace {

constexpr size_t kAnchorCount = 5;

double ratio_of(double noise, double signal) { return noise > 0 ? noise / signal : 0; }

/// Only nonzero energies count, as a rare event may be an output's only signal.
double typical_of(std::vector<double> energies, bool has_outliers) {
  std::erase(energies, 0.0);
  return has_outliers ? median_of(std::move(energies)) : mean_of(energies);
}

double total_noise(const OutputError& error) {
  double noise = 0;
  for (const Energy& part : error.parts) noise += part.noise;
  return noise;
}

std::vector<Variation> sum_by_column(const OutputTraits& traits, const std::vector<Variation>& by_label) {
  std::vector<Variation> columns(traits.column_count + 1);
  for (size_t label = 0; label < by_label.size(); ++label) {
    Variation& column = columns[traits.column_of(label)];
    column.energy += by_label[label].energy;
    column.element_count += by_label[label].element_count;
    column.changed_count += by_label[label].changed_count;
  }
  columns.pop_back();
  return columns;
}

std::vector<size_t> labels_where(size_t count, const std::function<bool(size_t)>& is_wanted) {
  std::vector<size_t> labels;
  for (size_t label = 0; label < count; ++label) {
    if (is_wanted(label)) labels.push_back(label);
  }
  return labels;
}

}  // namespace

void Errors::add(size_t sample, bool is_fresh, const Tensors& reference, const Tensors& tested) {
  Entry entry = {sample, is_fresh, measure_sample(traits_, reference, tested), {}};
  traits_.resize(reference.size());
  column_steps_.resize(reference.size());
  const bool is_anchor = anchors_.size() < kAnchorCount;
  for (size_t output = 0; output < reference.size(); ++output) {
    auto& by_part = entry.variations.emplace_back(entry.outputs[output].parts.size());
    for (size_t anchor = 0; anchor < anchors_.size() && !by_part.empty(); ++anchor) {
      if (anchors_[anchor][output].shape() != reference[output].shape()) continue;
      const std::vector<Variation> parts =
          variation_between(traits_[output], reference[output], anchors_[anchor][output]);
      for (size_t part = 0; part < parts.size(); ++part) {
        by_part[part].push_back(parts[part].energy);
        if (is_anchor) entries_[anchor].variations[output][part].push_back(parts[part].energy);
      }
    }
    const Tensor& own = reference[output];
    const OutputTraits& traits = traits_[output];
    if (traits.column_count > 0 && !previous_.empty() && traits.labels.shape() == own.shape() &&
        previous_[output].shape() == own.shape())
      column_steps_[output].push_back(sum_by_column(traits, variation_between(traits, own, previous_[output])));
  }
  previous_ = reference;
  if (is_anchor) anchors_.push_back(reference);
  chosen_.push_back(entries_.size());
  entries_.push_back(std::move(entry));
}

void Errors::replace(size_t position, const Tensors& reference, const Tensors& tested) {
  entries_.at(position).outputs = measure_sample(traits_, reference, tested);
}

Errors Errors::picked(const std::vector<size_t>& positions) const {
  Errors result = *this;
  result.chosen_ = positions;
  return result;
}

Errors Errors::extended(const std::vector<size_t>& positions, const Errors& measured) const {
  Errors result = *this;
  for (size_t output = 0; output < traits_.size(); ++output) {
    double before = 0;
    double after = 0;
    for (const size_t position : positions) {
      before += total_noise(entries_[position].outputs[output]);
      after += total_noise(measured.entries_[position].outputs[output]);
    }
    const double factor = before > 0 && std::isfinite(after) ? std::max(after / before, 1.0) : 1;
    for (Entry& entry : result.entries_) {
      for (Energy& part : entry.outputs[output].parts) part.noise *= factor;
    }
  }
  for (const size_t position : positions) result.entries_[position] = measured.entries_[position];
  return result;
}

Errors::Series Errors::series_of(size_t output, const std::vector<size_t>& labels) const {
  Series series;
  for (const Entry& entry : entries_) {
    Energy& energy = series.energies.emplace_back();
    int64_t& inexact_count = series.inexact_counts.emplace_back();
    std::vector<double> distances;
    for (const size_t label : labels) {
      if (label >= entry.outputs[output].parts.size()) continue;
      const Energy& own = entry.outputs[output].parts[label];
      energy.add(own);
      if (own.noise > 0) inexact_count += own.count;
      const std::vector<double>& of_label = entry.variations[output][label];
      distances.resize(of_label.size());
      std::ranges::transform(distances, of_label, distances.begin(), std::plus{});
    }
    series.variations.push_back(typical_of(std::move(distances), true));
    series.signals.push_back(energy.signal);
  }
  const bool has_outliers = !traits_[output].is_probability;
  const double typical_signal = typical_of(series.signals, has_outliers);
  const double typical_variation = typical_of(series.variations, has_outliers);
  for (size_t i = 0; i < entries_.size(); ++i) {
    // The more values a sample has, the less likely it is to be small by chance.
    constexpr double kMostValues = 100;
    const double values =
        has_outliers ? std::clamp(static_cast<double>(series.energies[i].count), 1.0, kMostValues) : 1;
    series.signals[i] = std::max(series.signals[i], typical_signal / values);
    // An output that is always zero has no signal, so its error is compared with 1.
    if (typical_signal == 0) series.signals[i] = std::max(static_cast<double>(series.energies[i].count), 1.0);
    series.variations[i] = std::max(series.variations[i], typical_variation);
  }
  // Below this, outputs differ only by the rounding of float32.
  constexpr double kLeastVariation = 1e-13;
  if (typical_variation <= kLeastVariation * typical_signal) series.variations.clear();
  return series;
}

std::vector<Errors::Series> Errors::series_of(size_t output) const {
  const OutputTraits& traits = traits_[output];
  size_t label_count = 0;
  std::vector<Energy> parts;
  for (const Entry& entry : entries_) {
    const std::vector<Energy>& by_label = entry.outputs[output].parts;
    if (by_label.empty()) continue;
    label_count = std::max(label_count, by_label.size());
    parts.resize(traits.part_of(label_count - 1) + 1);
    for (size_t label = 0; label < by_label.size(); ++label) parts[traits.part_of(label)].add(by_label[label]);
  }
  if (parts.empty()) return {};
  std::vector<Series> result;
  for (const std::vector<size_t>& group : group_unlike_parts(parts)) {
    const auto is_in_group = [&](size_t label) { return std::ranges::binary_search(group, traits.part_of(label)); };
    result.push_back(series_of(output, labels_where(label_count, is_in_group)));
  }
  std::ranges::move(series_of_small_columns(output, label_count), std::back_inserter(result));
  return result;
}

bool Errors::is_own_quantity(const Series& column, const Series& whole, size_t column_count) {
  // A column that is constant but for the rounding of float32, such as the end of a cumulative sum, says nothing.
  constexpr double kLeastRelativeVariation = 1e-10;
  const double energy = median_of(column.signals);
  if (median_of(column.variations) <= kLeastRelativeVariation * energy) return false;
  // Many columns are often one curve, which is flat in places. Only a column that is small too stands apart there.
  return std::cmp_less_equal(column_count, kFewColumns) ||
         kUnlikeEnergies * energy < median_of(whole.signals) / static_cast<double>(column_count);
}

std::vector<Errors::Series> Errors::series_of_small_columns(size_t output, size_t label_count) const {
  const OutputTraits& traits = traits_[output];
  const std::vector<size_t> columns = find_small_columns(column_steps_[output]);
  if (columns.empty()) return {};
  const Series whole = series_of(output, labels_where(label_count, [](size_t) { return true; }));
  std::vector<Series> result;
  for (const size_t column : columns) {
    const auto is_in_column = [&](size_t label) { return traits.column_of(label) == column; };
    Series series = series_of(output, labels_where(label_count, is_in_column));
    if (!is_own_quantity(series, whole, traits.column_count)) continue;
    series.column = column;
    // A single value is often near the mean by chance, so its variation counts as at least the usual one.
    const double usual = std::min(mean_of(series.variations), quantile_of(series.variations, 0.8));
    for (double& variation : series.variations) variation = std::max(variation, usual);
    result.push_back(std::move(series));
  }
  return result;
}

void Errors::add_sqnrs(const Series& series, OutputFigures& figures) const {
  Energy pooled;
  int64_t inexact_count = 0;
  std::vector<double> shares;
  std::vector<double> centred_shares;
  std::vector<double> fresh_centred_shares;
  std::vector<Energy> all;
  std::vector<Energy> fresh;
  std::vector<Energy> fresh_alike;
  for (const size_t position : chosen_) {
    const Energy& energy = series.energies[position];
    pooled.add(all.emplace_back(energy));
    inexact_count += series.inexact_counts[position];
    shares.push_back(ratio_of(energy.noise, series.signals[position]));
    if (!series.variations.empty()) centred_shares.push_back(ratio_of(energy.noise, series.variations[position]));
    if (!series.column && decibels_of(shares.back()) < figures.worst_db) {
      figures.worst_db = decibels_of(shares.back());
      figures.worst_sample = entries_[position].sample;
    }
    if (!entries_[position].is_fresh) continue;
    if (!series.variations.empty()) fresh_centred_shares.push_back(centred_shares.back());
    fresh.push_back({series.signals[position], energy.noise, energy.count});
    fresh_alike.push_back({1, shares.back(), energy.count});
  }
  if (!centred_shares.empty()) {
    const double centred_db = decibels_of(std::max(mean_of(centred_shares), mean_of(fresh_centred_shares)));
    if (!figures.centred_db || centred_db < *figures.centred_db) {
      figures.centred_db = centred_db;
      figures.centred_column = series.column;
    }
  }
  if (series.column) return;
  figures.part_sqnr_db.push_back(pooled.signal > 0 ? pooled.sqnr_db() : decibels_of(mean_of(shares)));
  figures.balanced_db = std::min(figures.balanced_db, decibels_of(mean_of(shares)));
  if (fresh.size() < 2) return;
  // A few fresh values may be lucky ones, and fresh samples do no better than those that calibration has seen.
  const double of_all = few_values_bound(all, inexact_count);
  const double bound_db = decibels_of(std::max({noise_bound(fresh), noise_bound(fresh_alike), of_all}));
  figures.bound_db = std::min(figures.bound_db.value_or(OutputFigures::kExact), bound_db);
}

Share Errors::ranking_of(size_t output) const {
  Share order;
  Share first_place;
  std::vector<double> wanted;
  std::vector<double> found;
  for (const size_t position : chosen_) {
    const OutputError& error = entries_[position].outputs[output];
    order.add(error.order);
    first_place.add(error.first_place);
    if (!error.score) continue;
    wanted.push_back(error.score->first);
    found.push_back(error.score->second);
  }
  constexpr double kNearTie = 0.001;
  if (!wanted.empty()) order.add(compare_order(wanted, found, kNearTie));
  return first_place.wrong(1) > order.wrong(1) ? first_place : order;
}

/// In a few samples, the other values may be small by chance, and the remaining samples show their noise.
bool Errors::often_has_huge_value(size_t output) const {
  const auto has_one = [&](const Entry& entry) { return entry.outputs[output].beside_huge_value.count > 0; };
  return 4 * std::ranges::count_if(entries_, has_one) >= std::ssize(entries_);
}

OutputFigures Errors::figures_of(size_t output) const {
  OutputFigures figures = {.is_set = traits_[output].rows.has_value(), .ranking = ranking_of(output)};
  for (const Series& series : series_of(output)) add_sqnrs(series, figures);
  Energy fillers;
  Energy beside_huge;
  for (const size_t position : chosen_) {
    const OutputError& error = entries_[position].outputs[output];
    fillers.add(error.fillers);
    beside_huge.add(error.beside_huge_value);
    figures.agreement.add(error.agreement);
    figures.rare_agreement.add(error.rare_agreement);
    if (error.has_nan_in_reference && !std::exchange(figures.has_nan_in_reference, true))
      figures.worst_sample = entries_[position].sample;
  }
  if (fillers.count > 0) figures.part_sqnr_db.push_back(fillers.sqnr_db());
  if (beside_huge.count > 0 && often_has_huge_value(output)) figures.part_sqnr_db.push_back(beside_huge.sqnr_db());
  if (figures.has_nan_in_reference) {
    figures.part_sqnr_db = {-OutputFigures::kExact};
    figures.bound_db.reset();
  }
  return figures;
}

std::vector<OutputFigures> Errors::figures() const {
  std::vector<OutputFigures> result;
  for (size_t output = 0; output < traits_.size() && !chosen_.empty(); ++output) result.push_back(figures_of(output));
  return result;
}

std::vector<std::vector<double>> Errors::noise_shares() const {
  const double offset_factor = std::pow(10, -kOffsetAllowanceDb / 10);
  std::vector<std::vector<double>> shares(entries_.size(), std::vector<double>(traits_.size()));
  for (size_t output = 0; output < traits_.size() && !entries_.empty(); ++output) {
    const std::vector<Series> all_series = series_of(output);
    const bool has_huge_values = often_has_huge_value(output);
    for (size_t position = 0; position < entries_.size(); ++position) {
      const OutputError& error = entries_[position].outputs[output];
      const double wrong = std::max(error.agreement.wrong(), error.rare_agreement.wrong(1) / 2);
      double& share = shares[position][output];
      share = std::max(std::pow(10, -decibels_for_wrong_share(wrong) / 10), error.fillers.noise_share());
      if (has_huge_values) share = std::max(share, error.beside_huge_value.noise_share());
      for (const Series& series : all_series) {
        const double noise = series.energies[position].noise;
        if (!series.column) share = std::max(share, ratio_of(noise, series.signals[position]));
        if (!series.variations.empty()) share = std::max(share, offset_factor * noise / series.variations[position]);
      }
    }
  }
  return shares;
}

std::vector<std::pair<size_t, double>> Errors::worst_samples() const {
  const std::vector<std::vector<double>> shares = noise_shares();
  std::vector<std::pair<size_t, double>> worst;
  for (const size_t position : chosen_) {
    if (!shares[position].empty()) worst.emplace_back(position, decibels_of(std::ranges::max(shares[position])));
  }
  std::ranges::stable_sort(worst, {}, &std::pair<size_t, double>::second);
  constexpr size_t kShown = 5;
  worst.resize(std::min(worst.size(), kShown));
  return worst;
}

}  // namespace hexcast::analysis
