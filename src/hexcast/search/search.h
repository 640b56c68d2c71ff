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
  /// Whether the judgement is only that of a glance.
  bool is_glanced = false;
};

using Measure = std::function<Judgement(const ir::Graph& quantized, const Target& target)>;

/// How the search measures a quantized graph.
struct Meters {
  /// Judges each attempt.
  Measure measure;
  /// May take longer, as it uses all the samples that the verdict will.
  Measure confirm;
  /// Uses a few samples, to tell whether a graph is far from the target. It is null if `measure` is quick anyway.
  Measure glance = nullptr;
  /// Predicts the latency in milliseconds. If it is null, fewer bits count as faster.
  std::function<double(const ir::Graph& quantized)> time = nullptr;
};

/// A mix of precisions, with its predicted latency.
struct Mix {
  const quant::Scheme* base;
  Steps steps;
  double milliseconds = 0;
};

/// Finds the fastest mix of precisions that meets a target. It starts at the given recipe's scheme, and keeps its
/// rules.
class Search {
 public:
  Search(const Space& space, quant::Recipe given, Meters meters)
      : space_(space), given_(std::move(given)), meters_(std::move(meters)) {}

  /// If the target is out of reach, returns the best outcome found.
  /// A later call reuses what earlier calls have measured.
  Outcome run(const Target& target);

  /// Returns mixes from the fastest to the finest. Each is slower than the one before it, and has less estimated noise.
  std::vector<Mix> trade_offs(const Target& target);
  Outcome attempt(const Mix& mix, const Target& target) const { return attempt(*mix.base, mix.steps, target); }

  /// Returns the mix in which no layer is widened. It has no predicted latency.
  Mix narrowest() const { return {&given_.options.scheme, {}}; }
  /// Returns the mix with all layers in fp16, if the space has one. Embedding tables keep the base scheme.
  std::optional<Mix> in_fp16(const quant::Scheme& base) const;
  /// Returns that model if it meets the target too, and may beat the `milliseconds` of the compiled outcome.
  std::optional<Outcome> rival_in_fp16(const Outcome& found, double milliseconds, const Target& target) const;

  /// Returns the layers that keep an outcome from being better, the worst first.
  std::vector<analysis::Layer> find_obstacles(const Outcome& outcome) const;

 private:
  Outcome quantized(const quant::Scheme& base, std::span<const Step> steps) const;
  Outcome attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const;
  Outcome first_look(const quant::Scheme& scheme, const Target& target) const;
  Outcome measured_in_full(Outcome outcome, const Target& target) const;
  Outcome fewest_steps(const quant::Scheme& base, const Steps& steps, const Judgement& without, Outcome with_all,
                       const Target& target) const;
  Outcome fastest_extension(Outcome found, const Steps& further, double most_time_ratio, const Target& target) const;
  Outcome with_fewer_conversions(Outcome found, const Target& target) const;
  Steps further_fp16(const Outcome& found) const;
  Outcome with_more_fp16(Outcome found, const Target& target) const;
  Outcome with_second_ranking(const quant::Scheme& base, Outcome found, const Judgement& without,
                              const Target& target) const;
  Outcome without_needless_steps(const quant::Scheme& base, Outcome found, Target target) const;
  Outcome cheapest_known(const Target& target) const;
  Outcome search_beyond_16a8w(Outcome all_wide, const Target& target);

  const Space& space_;
  quant::Recipe given_;
  Meters meters_;
  std::optional<Steps> to_16a8w_;
  std::optional<Steps> further_;
  /// The attempts beyond 16a8w so far, from which a search with a higher target starts.
  mutable std::vector<std::pair<Steps, Judgement>> history_;
};

}  // namespace hexcast::search
