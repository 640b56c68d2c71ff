#pragma once

#include "hexcast/analysis/output_error.h"

namespace hexcast::analysis {

/// How a model's outputs differ from a reference, sample by sample. It keeps the tensors of only a few samples.
class Errors {
 public:
  explicit Errors(std::vector<OutputTraits> traits = {}) : traits_(std::move(traits)) {}

  /// `sample` is the number by which figures name it. A fresh sample is one that calibration has not seen.
  void add(size_t sample, bool is_fresh, const Tensors& reference, const Tensors& tested);

  /// With other tested outputs for the sample at this position.
  void replace(size_t position, const Tensors& reference, const Tensors& tested);
  /// Only the samples at these positions. What is typical of the reference is still taken from all.
  Errors picked(const std::vector<size_t>& positions) const;
  /// Of a second form of the model, which ran only on the samples at `positions`, and gave the errors `measured` there.
  /// The other samples get this form's errors, raised by as much as those were.
  Errors extended(const std::vector<size_t>& positions, const Errors& measured) const;

  std::vector<OutputFigures> figures() const;
  /// By position and output: noise over signal, in the measure that is nearer to its limit. For wrong integers, it is
  /// the noise at which a target allows so many.
  std::vector<std::vector<double>> noise_shares() const;
  /// The few positions with the most noise, the worst first, each with its SQNR.
  std::vector<std::pair<size_t, double>> worst_samples() const;

 private:
  struct Entry {
    size_t sample;
    bool is_fresh;
    std::vector<OutputError> outputs;
    /// By output, part and anchor: `variation_between` this sample's reference and that anchor.
    std::vector<std::vector<std::vector<double>>> variations;
  };

  /// What is judged by itself: a whole output, or one of its unlike parts. The lists go by position.
  struct Series {
    std::vector<Energy> energies;
    /// What each sample's noise is set against: its signal, and its distance from the others. Neither is less than is
    /// typical, as a sample may be small or near the mean by chance. The second list is empty if nothing varies.
    std::vector<double> signals = {};
    std::vector<double> variations = {};
    /// Set for a column that varies far less than the others. It is judged only without its offset.
    std::optional<size_t> column = std::nullopt;
  };

  Series series_of(size_t output, const std::vector<size_t>& parts) const;
  std::vector<Series> series_of(size_t output) const;
  std::vector<Series> series_of_columns(size_t output, size_t count) const;
  OutputFigures figures_of(size_t output) const;
  void add_sqnrs(const Series& series, OutputFigures& figures) const;
  Share ranking_of(size_t output) const;

  std::vector<OutputTraits> traits_;
  /// The references of the first samples.
  std::vector<Tensors> anchors_;
  Tensors previous_;
  /// For each output that has columns: how its reference changes, by pair of neighbouring samples and by column.
  std::vector<std::vector<std::vector<Variation>>> column_steps_;
  std::vector<Entry> entries_;
  /// The positions that the figures are of.
  std::vector<size_t> chosen_;
};

}  // namespace hexcast::analysis
