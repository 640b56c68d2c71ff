#include "hexcast/search/search.h"

#include <cmath>
#include <set>

namespace hexcast::search {
namespace {

bool is_better(const Judgement& a, const Judgement& b) {
  return std::tuple(-a.excess_drop, a.margin_db, a.sqnr_db) > std::tuple(-b.excess_drop, b.margin_db, b.sqnr_db);
}

int64_t all_weights(const ir::Graph& graph) {
  int64_t count = 0;
  for (const ir::Node& node : graph.nodes) count += weight_count(graph, node);
  return count;
}

/// The number of weights that the steps give more bits. Each adds a byte to the file.
int64_t widened_weights(const ir::Graph& graph, std::span<const Step> steps) {
  std::set<size_t> nodes;
  for (const Step& step : steps) nodes.insert(step.nodes.begin(), step.nodes.end());
  int64_t count = 0;
  for (const size_t node : nodes) count += weight_count(graph, graph.nodes[node]);
  return count;
}

}  // namespace

Outcome Search::attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const {
  const ir::Graph& graph = space_.graph();
  std::vector<const quant::Scheme*> raised(graph.nodes.size());
  quant::Rule to_cpu = {.on_cpu = true};
  for (const Step& step : steps) {
    for (const size_t node : step.nodes) {
      if (step.scheme == nullptr) {
        const std::string& name = graph.values[graph.nodes[node].outputs[0]].name;
        if (std::ranges::count(to_cpu.tensors, name) == 0) to_cpu.tensors.push_back(name);
      }
      // fp16 is the last resort, so no later step undoes it.
      if (raised[node] == nullptr || raised[node]->activations) raised[node] = step.scheme;
    }
  }
  quant::Recipe recipe = given_;
  recipe.options.scheme = base;
  if (!to_cpu.tensors.empty()) recipe.rules.insert(recipe.rules.begin(), to_cpu);
  for (const quant::Scheme& scheme : quant::schemes()) {
    quant::Rule rule = {.scheme = scheme};
    for (size_t i = 0; i < raised.size(); ++i) {
      if (raised[i] == &scheme) rule.tensors.push_back(graph.values[graph.nodes[i].outputs[0]].name);
    }
    if (!rule.tensors.empty()) recipe.rules.insert(recipe.rules.begin(), rule);
  }
  Outcome outcome = {recipe, space_.quantize(choices_of(graph, recipe)), {}, {steps.begin(), steps.end()}};
  outcome.judgement = measure_(outcome.graph, target);
  return outcome;
}

/// Bisects for the fewest steps that meet the target. `with_all` is the outcome with all the steps. If no attempt meets
/// the target, the result is the best attempt.
Outcome Search::fewest_steps(const quant::Scheme& base, const Steps& steps, Outcome with_all,
                             const Target& target) const {
  Outcome best = std::move(with_all);
  for (size_t too_few = 0, enough = steps.size(); too_few + 1 < enough;) {
    const size_t count = (too_few + enough) / 2;
    Outcome outcome = attempt(base, std::span(steps).first(count), target);
    const bool meets = outcome.judgement.meets(target);
    (meets ? enough : too_few) = count;
    if (meets || (!best.judgement.meets(target) && is_better(outcome.judgement, best.judgement)))
      best = std::move(outcome);
  }
  return best;
}

/// The noisiest layers can hide the ones that matter once those are widened. So if the result widens most weights, this
/// keeps its first steps, ranks the others again on the model that has those, and bisects once more.
Outcome Search::with_second_ranking(const quant::Scheme& base, Outcome found, const Target& target) const {
  const ir::Graph& graph = space_.graph();
  const int64_t widened = widened_weights(graph, found.steps);
  // A small model has too little to gain for the time of a second probe.
  constexpr int64_t kLeastWidened = 10'000'000;
  if (widened < std::max(all_weights(graph) / 2, kLeastWidened)) return found;

  Steps steps;
  while (widened_weights(graph, steps) < all_weights(graph) / 5) steps.push_back(found.steps[steps.size()]);
  // A few large layers can make up most of the result, and then little is left to save.
  if (widened_weights(graph, steps) > widened / 2) return found;
  const Outcome partial = attempt(base, steps, target);
  for (Step& step : space_.steps_beyond_16a8w(partial.graph, partial.judgement.hardest_samples)) {
    if (steps.size() < found.steps.size() && std::ranges::count(steps, step) == 0) steps.push_back(std::move(step));
  }
  Outcome second = fewest_steps(base, steps, found, target);
  return widened_weights(graph, second.steps) < widened ? std::move(second) : std::move(found);
}

/// The steps were ranked on a sample or two. If another sample needs a late step, bisection takes all the steps before
/// it too. So this tries to leave out each of those that make the file much larger.
Outcome Search::without_needless_steps(const quant::Scheme& base, Outcome found, Target target) const {
  constexpr size_t kMostTries = 16;
  // Each try is another chance to pass by luck, so it must pass with room to spare, and on all samples.
  constexpr double kKeptMarginDb = 1;
  target.spare_db += kKeptMarginDb;
  if (!found.judgement.meets(target)) return found;
  const ir::Graph& graph = space_.graph();
  constexpr int64_t kLeastSavedBytes = 100'000;
  const int64_t least = std::max(all_weights(graph) / 100, kLeastSavedBytes);

  Steps costly = found.steps;
  const auto cost_of = [&](const Step& step) { return widened_weights(graph, {&step, 1}); };
  std::erase_if(costly, [&](const Step& step) { return cost_of(step) < least; });
  std::ranges::reverse(costly);
  costly.resize(std::min(costly.size(), kMostTries));
  for (const Step& step : costly) {
    Steps fewer = found.steps;
    std::erase(fewer, step);
    Outcome outcome = attempt(base, fewer, target);
    const bool keeps_score = outcome.judgement.drop <= found.judgement.drop;
    if (keeps_score && outcome.judgement.meets(target) && confirm_(outcome.graph, target).meets(target))
      found = std::move(outcome);
  }
  return found;
}

Outcome Search::run(const Target& target) {
  const quant::Scheme& narrow = given_.options.scheme;
  Outcome cheapest = attempt(narrow, {}, target);
  if (cheapest.judgement.meets(target)) return cheapest;

  // Weights get over 8 bits only once all activations have 16, as only wider weights make the file larger.
  Outcome all_wide = attempt(quant::find_scheme("16a8w"), {}, target);
  if (!all_wide.judgement.meets(target)) return search_beyond_16a8w(std::move(all_wide), target);
  if (!to_16a8w_) to_16a8w_ = space_.steps_to_16a8w(cheapest.graph, cheapest.judgement.hardest_samples);
  return fewest_steps(narrow, *to_16a8w_, std::move(all_wide), target);
}

Outcome Search::search_beyond_16a8w(Outcome all_wide, const Target& target) {
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  if (!further_) further_ = space_.steps_beyond_16a8w(all_wide.graph, all_wide.judgement.hardest_samples);
  if (further_->empty()) return all_wide;
  Outcome best = fewest_steps(wide, *further_, attempt(wide, *further_, target), target);
  if (best.judgement.meets(target))
    return without_needless_steps(wide, with_second_ranking(wide, std::move(best), target), target);

  // fp16 is coarser than 16 bits where a tensor has no outliers.
  if (Outcome integers = attempt(quant::find_scheme(given_.options.has_16x16 ? "16a16w" : "16a8w"), {}, target);
      is_better(integers.judgement, best.judgement))
    best = std::move(integers);
  if (best.judgement.meets(target) || !given_.options.allows_cpu) return best;
  // The CPU is worth its round trips only if it reaches the target.
  const Steps to_cpu = with_cpu_for_fp16(space_.graph(), *further_);
  Outcome in_float32 = attempt(wide, to_cpu, target);
  return in_float32.judgement.meets(target) ? fewest_steps(wide, to_cpu, std::move(in_float32), target) : best;
}

std::vector<analysis::Layer> Search::find_obstacles(const Outcome& outcome) const {
  constexpr size_t kNamed = 5;
  const std::vector<analysis::Layer> layers = space_.probe(outcome.graph, outcome.judgement.hardest_samples);
  std::vector<analysis::Layer> obstacles;
  for (const size_t position : rank_layers(layers)) {
    // A layer that adds a tenth of the worst one's noise is not in the way.
    constexpr double kHarmlessDb = 10;
    const double effect = layers[position].effect.value_or(ir::kInfinity);
    const bool matters = std::isfinite(effect) && (obstacles.empty() || effect < *obstacles[0].effect + kHarmlessDb);
    if (matters && obstacles.size() < kNamed) obstacles.push_back(layers[position]);
  }
  return obstacles;
}

}  // namespace hexcast::search
