#pragma once

#include <map>

#include "hexcast/quant/recipe.h"
#include "hexcast/search/judge.h"
#include "hexcast/search/steps.h"

namespace hexcast::search {

/// What a quantized model must reach, beside the drops that the judge's scorers allow.
struct Target {
  analysis::Requirement requirement;
  /// By how many dB each figure must clear its limit.
  double spare_db = 0;
};

/// How a quantized graph does on the judge's samples.
struct Judgement {
  /// The margin of the figure that is nearest to its limit.
  double margin_db = 0;
  /// The SQNR of the worst output, on the measured samples.
  double sqnr_db = 0;
  /// The drop in the score that is a target, and the part of that drop that is not allowed.
  double drop = 0;
  double excess_drop = 0;
  /// Positions among the judge's samples, the worst first.
  std::vector<size_t> worst_samples = {};

  bool meets(const Target& target) const { return margin_db >= target.spare_db && excess_drop <= 1e-9; }
};

struct Outcome {
  quant::Recipe recipe;
  ir::Graph graph;
  Judgement judgement;
};

/// Finds the cheapest mix of precisions that meets a target. The rules of the given recipe stay in force.
class Search {
 public:
  Search(const quant::Calibrated& model, quant::Recipe given, Judge judge)
      : model_(model), given_(std::move(given)), judge_(std::move(judge)) {}

  const Judge& judge() const { return judge_; }

  /// If the target is out of reach, returns the best outcome found.
  /// A later call reuses what earlier calls have measured.
  Outcome run(const Target& target);

  /// Returns the layers that keep an outcome from being better, the worst first.
  std::vector<analysis::Layer> find_obstacles(const Outcome& outcome) const;

 private:
  Outcome attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const;
  Outcome fewest_steps(const quant::Scheme& base, const Steps& steps, Outcome with_all, const Target& target) const;
  std::vector<Tensors> probing_samples(const Outcome& outcome) const;

  const quant::Calibrated& model_;
  quant::Recipe given_;
  Judge judge_;
  std::optional<Steps> to_16_bits_;
  std::optional<Steps> further_;
};

}  // namespace hexcast::search
