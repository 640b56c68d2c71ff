#pragma once

#include "hexcast/analysis/output_error.h"

namespace hexcast::analysis {

/// How a model's outputs differ from a reference, sample by sample. It keeps the tensors of only a few samples.
class Errors {
 public:
  explicit Errors(std::vector<OutputTraits> traits = {}) : traits_(std::move(traits)) {}

  /// `sample` is the number by which figures name it. A fresh sample is one that calibration has not seen.
  void add(size_t sample, bool is_fresh, const Tensors& reference, const Tensors& tested);

  /// Replaces the tested outputs of the sample at this position.
  void replace(size_t position, const Tensors& reference, const Tensors& tested);
  /// Returns the errors of only the samples at these positions.
  /// The reference's typical values still come from all samples.
  Errors picked(const std::vector<size_t>& positions) const;
  /// Estimates the errors of a second form of the model, which ran only on the samples at `positions`, and gave the
  /// errors `measured` there. The other samples get this form's errors, raised by the same factor as at `positions`.
  Errors extended(const std::vector<size_t>& positions, const Errors& measured) const;

  std::vector<OutputFigures> figures() const;
  /// Returns noise over signal for each position and output, in the measure that is nearer to its limit. For integers,
  /// it returns the noise at which a target allows that many wrong ones.
  std::vector<std::vector<double>> noise_shares() const;
  /// Returns the few positions with the most noise, the worst first, each with its SQNR.
  std::vector<std::pair<size_t, double>> worst_samples() const;

 private:
  struct Entry {
    size_t sample;
    bool is_fresh;
    std::vector<OutputError> outputs;
    /// The `variation_between` this sample's reference and each anchor, indexed by output, part and anchor.
    std::vector<std::vector<std::vector<double>>> variations;
  };

  /// The errors of what is judged as a unit: a whole output, or one of its unlike parts.
  /// The lists are indexed by position.
  struct Series {
    std::vector<Energy> energies;
    /// The values of the parts that have any error. An exact one, as behind a ReLU that is off, tells nothing.
    std::vector<int64_t> inexact_counts;
    /// Each sample's noise is compared with its signal, and with its distance from the other samples. Both have a floor
    /// from their typical value, as a sample may be small or near the mean by chance. `variations` is empty if nothing
    /// varies.
    std::vector<double> signals = {};
    std::vector<double> variations = {};
    /// This is set for a column that varies far less than the others. Such a column is judged only without its offset.
    std::optional<size_t> column = std::nullopt;
  };

  Series series_of(size_t output, const std::vector<size_t>& labels) const;
  std::vector<Series> series_of(size_t output) const;
  std::vector<Series> series_of_small_columns(size_t output, size_t label_count) const;
  bool often_has_huge_value(size_t output) const;
  static bool is_own_quantity(const Series& column, const Series& whole, size_t column_count);
  OutputFigures figures_of(size_t output) const;
  void add_sqnrs(const Series& series, OutputFigures& figures) const;
  Share ranking_of(size_t output) const;

  std::vector<OutputTraits> traits_;
  /// The anchors are the reference outputs of the first samples.
  std::vector<Tensors> anchors_;
  Tensors previous_;
  /// For each output that has columns: how its reference changes, by pair of neighbouring samples and by column.
  std::vector<std::vector<std::vector<Variation>>> column_steps_;
  std::vector<Entry> entries_;
  /// The positions of the samples that the figures cover.
  std::vector<size_t> chosen_;
};

}  // namespace hexcast::analysis
