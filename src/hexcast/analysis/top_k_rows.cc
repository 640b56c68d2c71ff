#include "hexcast/analysis/top_k_rows.h"

#include <cmath>
#include <map>
#include <tuple>

#include "hexcast/base/energy.h"

namespace hexcast::analysis {
namespace {

/// Two rows that are further apart than this do not match.
constexpr double kFarthest = 0.02;

/// One value for each of the k rows, in the reference and in the tested output.
struct ColumnPair {
  const double* wanted;
  double* found;
  int64_t stride;
  /// The size of a large difference; 0 if the values must be equal.
  double scale = 0;
};

double scale_of(const ColumnPair& column, int64_t rows) {
  double sum = 0;
  double squares = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const double value = column.wanted[row * column.stride];
    if (!std::isfinite(value)) continue;
    sum += value / static_cast<double>(rows);
    squares += value * value / static_cast<double>(rows);
  }
  // A few rows may be alike by chance.
  return std::sqrt(std::max({squares - sum * sum, squares / 16, 1e-30}));
}

/// Returns, for each element, a quarter of the RMS of its part of the output. No column needs to be matched more
/// finely, as the part has one encoding.
std::vector<double> least_scales(const OutputTraits& traits, const Tensor& output) {
  const std::span<const double> values = output.values<double>();
  const bool has_parts = traits.labels.size() > 0 && traits.labels.shape() == output.shape();
  const auto part_of = [&](size_t i) { return has_parts ? traits.part_of(traits.labels.values<int32_t>()[i]) : 0; };
  std::map<size_t, Energy> parts;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) parts[part_of(i)].add(values[i], values[i]);
  }
  std::vector<double> scales;
  for (size_t i = 0; i < values.size(); ++i) {
    const Energy& part = parts[part_of(i)];
    scales.push_back(part.count > 0 ? std::sqrt(part.signal / static_cast<double>(part.count)) / 4 : 0);
  }
  return scales;
}

/// The mean squared difference, in units of the columns' scales.
double distance_between(const std::vector<ColumnPair>& columns, int64_t wanted_row, int64_t found_row) {
  double sum = 0;
  for (const ColumnPair& column : columns) {
    const double wanted = column.wanted[wanted_row * column.stride];
    const double found = column.found[found_row * column.stride];
    if (wanted == found || !std::isfinite(wanted)) continue;
    if (column.scale == 0) return ir::kInfinity;
    sum += std::pow((wanted - found) / column.scale, 2);
  }
  return sum / static_cast<double>(columns.size());
}

/// Returns, for each row of the reference, the matching tested row, or -1. The closest pairs are matched first.
Ints pair_rows(const std::vector<ColumnPair>& columns, int64_t rows) {
  // Rounding moves no row by more places than this.
  constexpr int64_t kReach = 300;
  std::vector<std::tuple<double, int64_t, int64_t>> pairs;
  for (int64_t wanted = 0; wanted < rows; ++wanted) {
    for (int64_t found = std::max<int64_t>(wanted - kReach, 0); found < std::min(wanted + kReach, rows); ++found) {
      const double distance = distance_between(columns, wanted, found);
      if (distance <= kFarthest) pairs.emplace_back(distance, wanted, found);
    }
  }
  std::ranges::sort(pairs);
  Ints partners(rows, -1);
  std::vector<bool> is_taken(rows);
  for (const auto& [distance, wanted, found] : pairs) {
    if (partners[wanted] >= 0 || is_taken[found]) continue;
    partners[wanted] = found;
    is_taken[found] = true;
  }
  return partners;
}

bool descends(const ColumnPair& column, int64_t rows) {
  for (int64_t row = 1; row < rows; ++row) {
    if (!(column.wanted[row * column.stride] <= column.wanted[(row - 1) * column.stride])) return false;
  }
  return column.scale > 0;
}

/// Finds the column that the rows are sorted by. A constant column that follows the indices may be a class that all
/// rows share, so it counts as the scores only if it is at most 0, which means no detections.
const ColumnPair* find_scores(const std::vector<ColumnPair>& columns, const std::vector<ColumnPair>& others,
                              int64_t rows) {
  const auto own_values =
      std::ranges::find_if(others, [&](const ColumnPair& column) { return descends(column, rows); });
  if (own_values != others.end()) return &*own_values;
  const ColumnPair* constant = nullptr;
  for (const ColumnPair& column : columns) {
    if (!descends(column, rows)) continue;
    if (column.wanted[0] > column.wanted[(rows - 1) * column.stride]) return &column;
    if (column.wanted[0] <= 0) constant = &column;
  }
  return constant;
}

/// Unpairs the rows that tie with the last row, as padding at a score of 0 does, and returns their number. The choice
/// of such rows is arbitrary: any row with that score will do.
int64_t free_tied_rows(const ColumnPair& scores, Ints& partners) {
  const int64_t rows = std::ssize(partners);
  const double last = scores.wanted[(rows - 1) * scores.stride];
  if (scores.wanted[(rows - 2) * scores.stride] != last) return 0;
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (scores.wanted[row * scores.stride] != last || !(distance_between({scores}, row, row) <= kFarthest)) continue;
    partners[row] = -1;
    ++count;
  }
  return count;
}

/// `others` are columns of the same length that did not follow the top-k's indices, such as its own values.
Share reorder(const std::vector<ColumnPair>& columns, const std::vector<ColumnPair>& others, int64_t rows) {
  Ints partners = pair_rows(columns, rows);
  const ColumnPair* scores = find_scores(columns, others, rows);
  const int64_t free_rows = scores != nullptr ? free_tied_rows(*scores, partners) : 0;
  std::vector<double> reordered(rows);
  for (const ColumnPair& column : columns) {
    for (int64_t row = 0; row < rows; ++row) {
      reordered[row] =
          partners[row] >= 0 ? column.found[partners[row] * column.stride] : column.wanted[row * column.stride];
    }
    for (int64_t row = 0; row < rows; ++row) column.found[row * column.stride] = reordered[row];
  }
  return {rows - std::ranges::count(partners, -1), rows - free_rows};
}

/// The listed outputs have their rows in common, as a detector's boxes, scores and classes do.
Share match_together(const std::vector<size_t>& outputs, const std::vector<OutputTraits>& traits,
                     const Tensors& reference, Tensors& tested) {
  const auto view_of = [&](size_t output) { return AxisView(reference[output].shape(), traits[output].rows->axis); };
  std::map<size_t, Tensor> wanted;
  std::map<size_t, std::vector<double>> floors;
  for (const size_t output : outputs) {
    wanted[output] = reference[output].to(DType::F64);
    floors[output] = least_scales(traits[output], wanted[output]);
    tested[output] = tested[output].to(DType::F64).clone();
  }
  const AxisView first = view_of(outputs.front());
  std::map<size_t, Tensor> unordered;
  for (size_t output = 0; output < reference.size(); ++output) {
    const bool has_one_for_each_row = reference[output].size() == first.outer * first.size;
    if (wanted.contains(output) || !has_one_for_each_row || !is_float(reference[output].dtype())) continue;
    wanted[output] = reference[output].to(DType::F64);
    unordered[output] = tested[output].to(DType::F64).clone();
  }
  Share matched;
  for (int64_t set = 0; set < first.outer; ++set) {
    std::vector<ColumnPair> columns;
    for (const size_t output : outputs) {
      const AxisView view = view_of(output);
      for (int64_t inner = 0; inner < view.inner; ++inner) {
        const int64_t start = set * view.size * view.inner + inner;
        ColumnPair column = {&wanted[output].values<double>()[start], &tested[output].mutable_values<double>()[start],
                             view.inner};
        if (is_float(reference[output].dtype()))
          column.scale = std::max(scale_of(column, view.size), floors[output][start]);
        columns.push_back(column);
      }
    }
    std::vector<ColumnPair> others;
    for (auto& [output, found] : unordered) {
      const int64_t start = set * first.size;
      ColumnPair& column =
          others.emplace_back(&wanted[output].values<double>()[start], &found.mutable_values<double>()[start], 1);
      column.scale = scale_of(column, first.size);
    }
    matched.add(reorder(columns, others, first.size));
  }
  return matched;
}

}  // namespace

std::vector<Share> match_top_k_rows(const std::vector<OutputTraits>& traits, const Tensors& reference,
                                    Tensors& tested) {
  std::map<std::tuple<size_t, int64_t, int64_t>, std::vector<size_t>> groups;
  for (size_t output = 0; output < std::min(traits.size(), reference.size()); ++output) {
    const std::optional<TopKRows>& rows = traits[output].rows;
    if (!rows || reference[output].size() == 0) continue;
    const AxisView view(reference[output].shape(), rows->axis);
    groups[{rows->top_k, view.outer, view.size}].push_back(output);
  }
  std::vector<Share> shares(reference.size());
  for (const auto& [key, outputs] : groups) {
    const Share matched = match_together(outputs, traits, reference, tested);
    for (const size_t output : outputs) shares[output] = matched;
  }
  return shares;
}

}  // namespace hexcast::analysis
