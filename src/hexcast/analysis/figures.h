#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace hexcast::analysis {

/// How many of some answers are those of the reference.
struct Share {
  int64_t right = 0;
  int64_t count = 0;

  void add(bool is_right) { add({is_right ? 1 : 0, 1}); }
  void add(const Share& other) { *this = {right + other.right, count + other.count}; }
  /// The share of wrong answers, of which so many are forgiven.
  double wrong(int64_t forgiven = 0) const;
  double percent() const { return 100 * (1 - wrong()); }
};

/// How close one output of a model is to the reference, over some samples. docs/verdict.md defines each figure.
struct OutputFigures {
  static constexpr double kExact = std::numeric_limits<double>::infinity();

  /// Pooled over the samples: one figure, or one for each part if the output joins unlike ones. Integers have none.
  std::vector<double> part_sqnr_db = {};
  /// With each sample counting as much as any other.
  double balanced_db = kExact;
  /// What the lower of the two reaches on fresh samples, with 95% confidence. It needs two of those.
  std::optional<double> bound_db = std::nullopt;
  /// Without the offset that the samples share. It needs outputs that vary.
  std::optional<double> centred_db = std::nullopt;
  /// Set if that figure is of one column, which varies far less than the others.
  std::optional<size_t> centred_column = std::nullopt;
  double worst_db = kExact;
  size_t worst_sample = 0;
  bool has_nan_in_reference = false;

  /// Of integers and booleans, or of the rows of a top-k.
  Share agreement = {};
  bool is_set = false;
  /// The same, of the elements that differ from the commonest value on either side.
  Share rare_agreement = {};
  /// Of pairs of scores, those in the reference's order.
  Share ranking = {};

  /// The lowest part. For integers, the SQNR at which a target allows so many wrong ones.
  double sqnr_db() const;
};

/// What the outputs of a model must reach. All limits follow from one SQNR.
struct Requirement {
  double sqnr_db = 0;
  /// A target must hold for fresh samples. A floor only tells a broken model from a coarse one.
  bool is_target = false;
};

/// "a target of 30 dB"
std::string describe(const Requirement& requirement);

/// Only a broken model falls below this.
inline constexpr Requirement kFloor = {15, false};
/// By how much the figure without the offset may lie below a requirement's SQNR, and that of a single sample.
inline constexpr double kOffsetAllowanceDb = 10;
inline constexpr double kSampleAllowanceDb = 15;

/// One figure beside its limit.
struct Margin {
  /// Negative if the figure misses the limit.
  double decibels = 0;
  std::string text;
  /// The sample that the text is about, if it is about one.
  std::optional<size_t> sample = std::nullopt;
};

/// The least one first. It is never empty.
std::vector<Margin> margins_of(const std::vector<OutputFigures>& outputs, const Requirement& requirement);

/// The SQNR at which a target allows this share of wrong integers.
double decibels_for_wrong_share(double share);

}  // namespace hexcast::analysis
