#include "hexcast/search/search.h"

#include <cmath>

#include "hexcast/analysis/probe.h"
#include "hexcast/analysis/statistics.h"

namespace hexcast::search {
namespace {

bool is_better(const Judgement& a, const Judgement& b) {
  return std::tuple(-a.excess_drop, a.margin_db, a.sqnr_db) > std::tuple(-b.excess_drop, b.margin_db, b.sqnr_db);
}

Judgement judgement_of(const Judge& judge, const ir::Graph& quantized, const Target& target) {
  const Results results = judge.run(quantized);
  Judgement judgement = {margins_of(results.errors.figures(), target.requirement).front().decibels, ir::kInfinity};
  const std::vector<size_t> measured = judge.positions_where(&TestSample::is_measured);
  for (const analysis::OutputFigures& output : results.errors.picked(measured).figures())
    judgement.sqnr_db = std::min(judgement.sqnr_db, output.sqnr_db());
  for (const auto& [position, sqnr_db] : results.errors.worst_samples()) judgement.worst_samples.push_back(position);
  // The compiled model's own SQNR is measured on these samples alone, so they must meet the target too.
  const std::vector<size_t> compiled = judge.positions_where(&TestSample::is_compiled);
  for (const analysis::OutputFigures& output : results.errors.picked(compiled).figures()) {
    if (!output.part_sqnr_db.empty())
      judgement.margin_db = std::min(judgement.margin_db, output.sqnr_db() - target.requirement.sqnr_db);
  }
  for (size_t i = 0; i < judge.scorers().size(); ++i) {
    const std::optional<double>& allowed = judge.scorers()[i].allowed_drop;
    if (!allowed) continue;
    judgement.drop = analysis::mean_of(judge.drops(results, i));
    judgement.excess_drop = std::max(judgement.drop - *allowed, 0.0);
  }
  return judgement;
}

}  // namespace

Outcome Search::attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const {
  const ir::Graph& graph = model_.graph();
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
  Outcome outcome = {recipe, quant::quantize(model_, choices_of(graph, recipe)), {}};
  outcome.judgement = judgement_of(judge_, outcome.graph, target);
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

/// The worst samples come first, as a large model can be probed on only one or two.
std::vector<Tensors> Search::probing_samples(const Outcome& outcome) const {
  constexpr size_t kMost = 8;
  std::vector<size_t> positions = outcome.judgement.worst_samples;
  for (const size_t position : quant::spread(judge_.positions_where(&TestSample::is_measured), kMost)) {
    if (positions.size() < kMost && std::ranges::count(positions, position) == 0) positions.push_back(position);
  }
  const quant::Samples some = judge_.samples_at(positions);
  std::vector<Tensors> samples;
  for (size_t i = 0; i < some.count; ++i) samples.push_back(some.read(i));
  return samples;
}

Outcome Search::run(const Target& target) {
  const quant::Scheme& narrow = quant::find_scheme("8a8w");
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  const auto probe = [&](const Outcome& outcome, analysis::Depth depth) {
    return probe_layers(model_.graph(), outcome.graph, probing_samples(outcome), depth);
  };

  Outcome cheapest = attempt(narrow, {}, target);
  if (cheapest.judgement.meets(target)) return cheapest;
  // Weights are widened only once all activations have 16 bits, as only wider weights make the file larger.
  Outcome all_wide = attempt(wide, {}, target);
  if (all_wide.judgement.meets(target)) {
    if (!to_16_bits_)
      to_16_bits_ = widen_activations(model_, cheapest.graph, probe(cheapest, analysis::Depth::ActivationEffects));
    return fewest_steps(narrow, *to_16_bits_, std::move(all_wide), target);
  }
  if (!further_) further_ = widen_further(model_, all_wide.graph, probe(all_wide, analysis::Depth::SeparateEffects));
  Outcome best = fewest_steps(wide, *further_, attempt(wide, *further_, target), target);
  if (best.judgement.meets(target)) return best;

  // fp16 is coarser than 16 bits where a tensor has no outliers.
  if (Outcome integers = attempt(quant::find_scheme(model_.options().has_16x16 ? "16a16w" : "16a8w"), {}, target);
      is_better(integers.judgement, best.judgement))
    best = std::move(integers);
  if (best.judgement.meets(target) || !model_.options().allows_cpu) return best;
  // The CPU is worth its round trips only if it reaches the target.
  const Steps to_cpu = with_cpu_for_fp16(model_.graph(), *further_);
  Outcome in_float32 = attempt(wide, to_cpu, target);
  return in_float32.judgement.meets(target) ? fewest_steps(wide, to_cpu, std::move(in_float32), target) : best;
}

std::vector<analysis::Layer> Search::find_obstacles(const Outcome& outcome) const {
  constexpr size_t kNamed = 5;
  const std::vector<analysis::Layer> layers =
      probe_layers(model_.graph(), outcome.graph, probing_samples(outcome), analysis::Depth::Everything);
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
