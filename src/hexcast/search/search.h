#pragma once

#include <map>

#include "hexcast/quant/recipe.h"
#include "hexcast/search/judgement.h"
#include "hexcast/search/space.h"

namespace hexcast::search {

struct Outcome {
  quant::Recipe recipe;
  ir::Graph graph;
  Judgement judgement;
  /// The steps that widen layers beyond the recipe's base scheme.
  Steps steps;
};

using Measure = std::function<Judgement(const ir::Graph& quantized, const Target& target)>;

/// Finds the cheapest mix of precisions that meets a target. It starts at the given recipe's scheme, and keeps its
/// rules.
class Search {
 public:
  /// `measure` judges each attempt. `confirm` may take longer, as it uses all the samples that the verdict will.
  Search(const Space& space, quant::Recipe given, Measure measure, Measure confirm)
      : space_(space), given_(std::move(given)), measure_(std::move(measure)), confirm_(std::move(confirm)) {}

  /// If the target is out of reach, returns the best outcome found.
  /// A later call reuses what earlier calls have measured.
  Outcome run(const Target& target);

  /// Returns the layers that keep an outcome from being better, the worst first.
  std::vector<analysis::Layer> find_obstacles(const Outcome& outcome) const;

 private:
  Outcome attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const;
  Outcome fewest_steps(const quant::Scheme& base, const Steps& steps, Outcome with_all, const Target& target) const;
  Outcome with_second_ranking(const quant::Scheme& base, Outcome found, const Target& target) const;
  Outcome without_needless_steps(const quant::Scheme& base, Outcome found, Target target) const;
  Outcome search_beyond_16a8w(Outcome all_wide, const Target& target);

  const Space& space_;
  quant::Recipe given_;
  Measure measure_;
  Measure confirm_;
  std::optional<Steps> to_16a8w_;
  std::optional<Steps> further_;
};

}  // namespace hexcast::search
