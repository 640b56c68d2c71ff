#pragma once

#include "hexcast/analysis/errors.h"
#include "hexcast/quant/samples.h"

namespace hexcast::search {

/// A score for one sample's outputs, such as top-1. Higher is better.
struct Scorer {
  std::string name;
  std::function<double(size_t sample, const Tensors& outputs)> score;
  /// How far its mean may lie below the reference's, if it is a target.
  std::optional<double> allowed_drop = std::nullopt;
};

/// A sample with its right answer.
struct TestSample {
  size_t number = 0;
  /// Whether it is one of those that the user's labels and metric are for.
  bool is_measured = false;
  /// Whether calibration has seen neither it nor its like.
  bool is_fresh = false;
  /// Whether the compiled model runs on it too.
  bool is_compiled = false;
  Tensors reference = {};
};

/// How one form of a model does. The lists go by the positions of the test samples.
struct Results {
  analysis::Errors errors;
  /// For each scorer. A sample that is not measured has 0.
  std::vector<std::vector<double>> scores = {};
  /// Of the samples that the compiled model runs on, in order.
  std::vector<Tensors> outputs = {};
};

/// Sets a model's outputs against the right answers.
class Judge {
 public:
  /// The test samples are in the order in which they must run. They name their `samples` by number.
  Judge(std::vector<analysis::OutputTraits> traits, quant::Samples samples, std::vector<TestSample> tests,
        std::vector<Scorer> scorers);

  const std::vector<analysis::OutputTraits>& traits() const { return traits_; }
  const std::vector<TestSample>& tests() const { return tests_; }
  const std::vector<Scorer>& scorers() const { return scorers_; }
  /// By scorer and position.
  const std::vector<std::vector<double>>& reference_scores() const { return reference_scores_; }

  std::vector<size_t> positions_where(bool TestSample::* flag) const;
  quant::Samples samples_at(const std::vector<size_t>& positions) const;
  /// With at most so many of the measured samples.
  Judge thinned(size_t most) const;

  /// On the host engine, where the nodes that are put in fp16 round as the NPU does.
  Results run(const ir::Graph& graph) const;
  /// With the compiled model's outputs in the place of the host engine's, where it ran.
  Results with_compiled(Results on_host, const std::vector<Tensors>& outputs) const;

  /// For each measured sample, how far a scorer puts it below the reference.
  std::vector<double> drops(const Results& results, size_t scorer) const;

 private:
  double score(const Scorer& scorer, size_t position, const Tensors& outputs) const;

  std::vector<analysis::OutputTraits> traits_;
  quant::Samples samples_;
  std::vector<TestSample> tests_;
  std::vector<Scorer> scorers_;
  std::vector<std::vector<double>> reference_scores_;
};

}  // namespace hexcast::search
