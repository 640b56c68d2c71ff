#pragma once

#include <variant>

#include "hexcast/analysis/detections.h"
#include "hexcast/analysis/errors.h"
#include "hexcast/quant/samples.h"
#include "hexcast/search/recent_runs.h"

namespace hexcast::search {

/// What a scorer makes of one sample: a number whose mean counts, or the detections from which the mAP follows.
using Score = std::variant<double, analysis::ImageDetections>;

/// Returns the mean, or the mAP in points. There must be a score.
double total_of(const std::vector<Score>& scores);

/// A score for one sample's outputs, such as top-1. Higher is better.
struct Scorer {
  std::string name;
  std::function<Score(size_t sample, const Tensors& reference, const Tensors& outputs)> score;
  /// How far the total score may lie below the reference's, if the score is a target.
  std::optional<double> allowed_drop = std::nullopt;
};

/// A sample with its right answer.
struct TestSample {
  size_t number = 0;
  /// Whether the user's labels and metric cover this sample.
  bool is_measured = false;
  /// Whether calibration has seen neither this sample nor an equal one.
  bool is_fresh = false;
  /// Whether the compiled model runs on this sample too.
  bool is_compiled = false;
  Tensors reference = {};
};

/// The results of one form of a model. The lists are indexed by the positions of the test samples.
struct Results {
  analysis::Errors errors;
  /// The scores of each scorer. A sample that is not measured scores 0.
  std::vector<std::vector<Score>> scores = {};
  /// The outputs for the samples that the compiled model runs on, in order.
  std::vector<Tensors> outputs = {};
};

/// Compares a model's outputs with the right answers.
class Judge {
 public:
  /// The test samples are in the order in which they must run. They name their `samples` by number.
  Judge(std::vector<analysis::OutputTraits> traits, quant::Samples samples, std::vector<TestSample> tests,
        std::vector<Scorer> scorers);

  const std::vector<analysis::OutputTraits>& traits() const { return traits_; }
  const std::vector<TestSample>& tests() const { return tests_; }
  const std::vector<Scorer>& scorers() const { return scorers_; }
  /// The reference's scores, indexed by scorer and position.
  const std::vector<std::vector<Score>>& reference_scores() const { return reference_scores_; }

  std::vector<size_t> positions_where(bool TestSample::* flag) const;
  /// Returns the inputs of all the tests, in their order.
  quant::Samples samples() const;
  quant::Samples samples_at(const std::vector<size_t>& positions) const;
  /// Returns a judge without scorers that keeps at most so many of the measured samples and of the others, and all that
  /// the compiled model runs on.
  Judge thinned(size_t most_measured, size_t most_others) const;

  /// Runs the graph on the host engine, where the nodes that are put in fp16 round as the NPU does.
  Results run(const ir::Graph& graph) const;
  /// Replaces the host engine's results with the compiled model's, for the samples that the compiled model ran on.
  Results with_compiled(Results on_host, const std::vector<Tensors>& outputs) const;

  /// Returns how far the total score of the measured samples lies below the reference's.
  double drop(const Results& results, size_t scorer) const;
  /// Returns independent estimates of that drop, whose mean it is.
  std::vector<double> drops(const Results& results, size_t scorer) const;

 private:
  double drop_at(const std::vector<size_t>& positions, const Results& results, size_t scorer) const;
  Score score(const Scorer& scorer, size_t position, const Tensors& outputs) const;

  std::vector<analysis::OutputTraits> traits_;
  quant::Samples samples_;
  std::vector<TestSample> tests_;
  std::vector<Scorer> scorers_;
  std::vector<std::vector<Score>> reference_scores_;
  /// The errors of the first run. Later runs take over what these know of the reference, which is most of the work.
  mutable std::optional<analysis::Errors> first_errors_;
  /// A judge shares these with its thinned copies.
  std::shared_ptr<RecentRuns> recent_runs_ = std::make_shared<RecentRuns>();
};

}  // namespace hexcast::search
