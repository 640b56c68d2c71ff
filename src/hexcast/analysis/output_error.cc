#include "hexcast/analysis/output_error.h"

#include <array>
#include <map>
#include <random>
#include <utility>

#include "hexcast/analysis/top_k_rows.h"
#include "hexcast/base/error.h"

namespace hexcast::analysis {
namespace {

using Values = std::span<const double>;

/// The label of each element, for its part and its column.
class PartLabels {
 public:
  PartLabels(const OutputTraits& traits, const Tensor& output) {
    if (traits.labels.size() > 0 && traits.labels.shape() == output.shape()) labels_ = traits.labels.values<int32_t>();
  }

  size_t count() const { return labels_.empty() ? 1 : std::ranges::max(labels_) + 1; }
  size_t operator[](size_t element) const { return labels_.empty() ? 0 : labels_[element]; }

 private:
  std::span<const int32_t> labels_;
};

/// The range of a tensor's ordinary values, which are finite and no filler.
struct OrdinaryValues {
  explicit OrdinaryValues(Values values) {
    double lowest = ir::kInfinity;
    double highest = 0;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
    constexpr double kHighestFiller = -1e4;
    if (lowest > kHighestFiller) {
      range = {std::min(lowest, 0.0), highest};
      return;
    }
    for (const double value : values) {
      if (std::isfinite(value) && value > lowest / 2) range = ir::hull(range, {value, value});
    }
    const bool is_huge = range.magnitude() > 0 && range.magnitude() < -lowest / 100;
    const bool has_fillers = is_huge && is_filler(lowest, values);
    if (is_huge && !has_fillers) lowest_beside_huge = range.min;
    if (!has_fillers) range = ir::hull(range, {lowest, lowest});
  }

  /// A real value, such as a large loss in money, is neither round nor shared by another element. Nor is a single
  /// score to which a mask was added, so such a value stays in doubt.
  bool is_filler(double lowest, Values values) const {
    const double tolerance = 4 * range.magnitude();
    const bool is_shared =
        std::ranges::count_if(values, [&](double value) { return std::abs(value - lowest) <= tolerance; }) > 1;
    const bool is_round = std::fmod(lowest, 1000) == 0 || lowest == -ir::kLargestHalf || lowest == -UINT16_MAX;
    return is_shared || is_round || lowest <= -1e9;
  }

  bool contains(double value) const { return value >= range.min && value <= range.max; }

  ir::Range range;
  /// If a huge value is in doubt, the other values start here.
  double lowest_beside_huge = ir::kInfinity;
};

void add_floats(const PartLabels& labels, Values wanted, Values found, OutputError& error) {
  const OrdinaryValues ordinary(wanted);
  error.parts.resize(labels.count());
  for (size_t i = 0; i < wanted.size(); ++i) {
    Energy& part = error.parts[labels[i]];
    if (ordinary.contains(wanted[i])) {
      part.add(wanted[i], found[i]);
      if (wanted[i] >= ordinary.lowest_beside_huge) error.beside_huge_value.add(wanted[i], found[i]);
    } else if (std::isnan(wanted[i])) {
      error.has_nan_in_reference = true;
    } else if (std::isfinite(wanted[i])) {
      error.fillers.add(wanted[i], found[i]);
    } else {
      // The NPU has no infinity. Any value beyond the ordinary ones does its job.
      const double end = wanted[i] < 0 ? ordinary.range.min : ordinary.range.max;
      const bool is_beyond = wanted[i] < 0 ? found[i] <= end : found[i] >= end;
      if (!is_beyond) part.add(end, found[i]);
    }
  }
}

void add_integers(Values wanted, Values found, OutputError& error) {
  std::map<double, size_t> counts;
  for (const double value : wanted) ++counts[value];
  if (counts.empty()) return;
  const auto commonest = std::ranges::max_element(counts, {}, &std::pair<const double, size_t>::second);
  // A mask that is nearly all background would agree well even if it were empty.
  const bool has_background = wanted.size() > 1 && 4 * commonest->second > 3 * wanted.size();
  for (size_t i = 0; i < wanted.size(); ++i) {
    error.agreement.add(wanted[i] == found[i]);
    if (has_background && (wanted[i] != commonest->first || found[i] != commonest->first))
      error.rare_agreement.add(wanted[i] == found[i]);
  }
}

bool is_finite(Values values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

double score_range_of(Values scores) { return std::ranges::max(scores) - std::ranges::min(scores); }

/// Returns the gap below which scores nearly tie: a share of their range, but at least float32's rounding error.
double near_tie(Values scores, double share) {
  const auto [lowest, highest] = std::ranges::minmax(scores);
  return std::max(share * (highest - lowest), 1e-5 * std::max(highest, -lowest));
}

bool keeps_first_place(Values wanted, Values found, double tolerance) {
  const double chosen = wanted[std::ranges::max_element(found) - found.begin()];
  return chosen >= std::ranges::max(wanted) - near_tie(wanted, tolerance);
}

/// Any vector or matrix may hold scores.
/// Near ties do not count, so outputs that are not scores pass whenever their SQNR does.
void add_ranking(Shape shape, Values wanted, Values found, OutputError& error) {
  if (wanted.size() == 1 && is_finite(wanted)) error.score = {wanted[0], found[0]};
  std::erase(shape, 1);
  if (shape.empty() || shape.size() > 2 || wanted.empty()) return;
  const auto length = static_cast<size_t>(shape.back());
  constexpr size_t kLongestList = 128;
  const double tolerance = shape.size() == 1 && length <= kLongestList ? 0.002 : 0.03;
  constexpr double kToleranceOfFirstPlace = 0.05;
  std::map<size_t, double> spreads;
  double total_spread = 0;
  for (size_t start = 0; start < wanted.size(); start += length) {
    const Values row = wanted.subspan(start, length);
    if (is_finite(row)) total_spread += spreads[start] = score_range_of(row);
  }
  for (const auto& [start, spread] : spreads) {
    if (spread == 0) continue;
    // A row that is flat compared with the others counts as one near tie.
    const double flatness = std::max(total_spread / static_cast<double>(spreads.size()) / spread, 1.0);
    const Values row = wanted.subspan(start, length);
    error.order.add(compare_order(row, found.subspan(start, length), flatness * tolerance));
    error.first_place.add(keeps_first_place(row, found.subspan(start, length), flatness * kToleranceOfFirstPlace));
  }
}

void require_same_shapes(const Tensors& reference, const Tensors& tested) {
  if (reference.size() != tested.size()) {
    fail("one model has {} and the other {}; compare files of the same model", count_of(reference.size(), "output"),
         tested.size());
  }
  for (size_t output = 0; output < reference.size(); ++output) {
    if (reference[output].shape() == tested[output].shape()) continue;
    fail("output {} has shape {} in one model and {} in the other; compare files of the same model", output,
         to_string(reference[output].shape()), to_string(tested[output].shape()));
  }
}

}  // namespace

Share compare_order(Values wanted, Values found, double tolerance) {
  Share share;
  const auto compare = [&, least_gap = near_tie(wanted, tolerance)](size_t a, size_t b) {
    if (std::abs(wanted[a] - wanted[b]) > least_gap) share.add((wanted[a] - wanted[b]) * (found[a] - found[b]) > 0);
  };
  constexpr size_t kMostPairs = 1024;
  if (wanted.size() * (wanted.size() - 1) / 2 <= kMostPairs) {
    for (size_t a = 0; a < wanted.size(); ++a) {
      for (size_t b = 0; b < a; ++b) compare(a, b);
    }
    return share;
  }
  // Drawing takes longer than comparing, and the rows of an output are equally long.
  thread_local size_t drawn_for = 0;
  thread_local std::array<size_t, 2 * kMostPairs> drawn;
  if (std::exchange(drawn_for, wanted.size()) != wanted.size()) {
    std::minstd_rand random;
    for (size_t& index : drawn) index = random() % wanted.size();
  }
  for (size_t i = 0; i < drawn.size(); i += 2) compare(drawn[i], drawn[i + 1]);
  return share;
}

std::vector<OutputError> measure_sample(const std::vector<OutputTraits>& traits, const Tensors& reference,
                                        Tensors tested) {
  require_same_shapes(reference, tested);
  const std::vector<Share> matched_rows = match_top_k_rows(traits, reference, tested);
  std::vector<OutputError> errors(reference.size());
  for (size_t output = 0; output < reference.size(); ++output) {
    const OutputTraits own = output < traits.size() ? traits[output] : OutputTraits();
    const std::vector<double> wanted = reference[output].to_vector<double>();
    const std::vector<double> found = tested[output].to_vector<double>();
    OutputError& error = errors[output];
    const bool has_floats = is_float(reference[output].dtype()) || own.is_pixels;
    if (has_floats) add_floats(PartLabels(own, reference[output]), wanted, found, error);
    if (own.rows) {
      error.agreement = matched_rows[output];
    } else if (!has_floats) {
      add_integers(wanted, found, error);
    } else if (own.part_of(error.parts.size() - 1) == 0 && error.fillers.count == 0 && !own.is_pixels) {
      add_ranking(reference[output].shape(), wanted, found, error);
    }
  }
  return errors;
}

std::vector<Variation> variation_between(const OutputTraits& traits, const Tensor& first, const Tensor& second) {
  const PartLabels labels(traits, first);
  const std::vector<double> a = first.to_vector<double>();
  const std::vector<double> b = second.to_vector<double>();
  const OrdinaryValues in_first(a);
  const OrdinaryValues in_second(b);
  std::vector<Variation> parts(labels.count());
  for (size_t i = 0; i < a.size(); ++i) {
    if (!in_first.contains(a[i]) || !in_second.contains(b[i])) continue;
    Variation& part = parts[labels[i]];
    part.energy += (a[i] - b[i]) * (a[i] - b[i]) / 2;
    ++part.element_count;
    if (a[i] != b[i]) ++part.changed_count;
  }
  return parts;
}

}  // namespace hexcast::analysis
