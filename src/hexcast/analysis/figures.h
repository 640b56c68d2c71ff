#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace hexcast::analysis {

/// Counts how many answers agree with the reference.
struct Share {
  int64_t right = 0;
  int64_t count = 0;

  void add(bool is_right) { add({is_right ? 1 : 0, 1}); }
  void add(const Share& other) { *this = {right + other.right, count + other.count}; }
  /// The share of wrong answers, not counting `forgiven` of them.
  double wrong(int64_t forgiven = 0) const;
  double percent() const { return 100 * (1 - wrong()); }
};

/// How close one output of a model is to the reference, over some samples. docs/verdict.md defines each figure.
struct OutputFigures {
  static constexpr double kExact = std::numeric_limits<double>::infinity();

  /// The SQNR pooled over the samples: one figure, or one for each part if the output joins unlike parts.
  /// Integer outputs have none.
  std::vector<double> part_sqnr_db = {};
  /// The SQNR when each sample counts as much as any other.
  double balanced_db = kExact;
  /// A 95% confidence bound, on fresh samples, for the lower of the two SQNRs above. It needs two fresh samples.
  std::optional<double> bound_db = std::nullopt;
  /// The SQNR without the offset that the samples share. It needs outputs that vary.
  std::optional<double> centred_db = std::nullopt;
  /// This is set if `centred_db` is the figure of one column, which varies far less than the others.
  std::optional<size_t> centred_column = std::nullopt;
  double worst_db = kExact;
  size_t worst_sample = 0;
  bool has_nan_in_reference = false;

  /// The agreement of integers and booleans, or of the rows of a top-k.
  Share agreement = {};
  bool is_set = false;
  /// The agreement of only those elements that differ from the commonest value, in the reference or the tested output.
  Share rare_agreement = {};
  /// How many pairs of scores keep the reference's order.
  Share ranking = {};

  /// The SQNR of the worst part. For integers, it is the SQNR at which a target allows that many wrong ones.
  double sqnr_db() const;

  static OutputFigures of_one_sample(double sqnr_db) {
    return {.part_sqnr_db = {sqnr_db}, .balanced_db = sqnr_db, .worst_db = sqnr_db};
  }
};

/// What the outputs of a model must reach. All limits follow from one SQNR.
struct Requirement {
  double sqnr_db = 0;
  /// A target must hold for fresh samples. A floor only tells a broken model from a coarse one.
  bool is_target = false;
};

/// Returns a phrase such as "a target of 30 dB".
std::string describe(const Requirement& requirement);

/// Only a broken model falls below this.
inline constexpr Requirement kFloor = {15, false};
/// How far the SQNR without the offset, and the SQNR of a single sample, may lie below a requirement's SQNR.
inline constexpr double kOffsetAllowanceDb = 10;
inline constexpr double kSampleAllowanceDb = 15;

/// How far one figure lies from its limit.
struct Margin {
  /// The margin is negative if the figure misses the limit.
  double decibels = 0;
  std::string text;
  /// The sample that the text is about, if it is about one.
  std::optional<size_t> sample = std::nullopt;
};

/// Returns the margins of all figures, the smallest first. The list is never empty.
std::vector<Margin> margins_of(const std::vector<OutputFigures>& outputs, const Requirement& requirement);

/// The SQNR at which a target allows this share of wrong integers.
double decibels_for_wrong_share(double share);

}  // namespace hexcast::analysis
