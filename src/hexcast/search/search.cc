#include "hexcast/search/search.h"

#include <cmath>

#include "hexcast/analysis/probe.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::search {
namespace {

bool is_better(const Judgement& a, const Judgement& b) {
  return a.drop != b.drop ? a.drop < b.drop : a.sqnr_db > b.sqnr_db;
}

}  // namespace

Judge::Judge(const ir::Graph& float_graph, quant::Samples samples)
    : samples_(std::move(samples)), parts_(passes::label_output_parts(float_graph)) {
  engine::Engine engine(passes::lay_out(passes::hoist_slices(float_graph)));
  for (size_t i = 0; i < samples_.count; ++i) references_.push_back(engine.run(samples_.read(i)));
}

Judgement Judge::judge(const ir::Graph& quantized, const Target& target) const {
  engine::Engine engine(passes::lay_out(passes::hoist_slices(quantized)), {}, engine::Engine::Halves::Rounded);
  analysis::Agreement agreement(parts_);
  Judgement result = {ir::kInfinity};
  Progress progress("Judging", samples_.count);
  for (size_t i = 0; i < samples_.count; ++i) {
    const Tensors outputs = engine.run(samples_.read(i));
    agreement.add_sample(references_[i], outputs);
    if (target.metric) {
      const double wanted = target.metric(i, references_[i]);
      result.drop += (wanted - target.metric(i, outputs)) / static_cast<double>(samples_.count);
    }
    progress.step();
  }
  double surely = ir::kInfinity;
  for (const std::vector<Energy>& parts : agreement.judged()) {
    for (const Energy& part : parts) {
      // Two standard deviations of a mean of so many squares. The values of one sample are far from independent.
      const double independent = std::min(static_cast<double>(part.count), 50.0 * static_cast<double>(samples_.count));
      result.sqnr_db = std::min(result.sqnr_db, part.sqnr_db());
      surely = std::min(surely, part.sqnr_db() - 10 * std::log10(1 + 2 * std::sqrt(2 / std::max(independent, 1.0))));
    }
  }
  if (std::isfinite(result.sqnr_db)) result.doubt_db = result.sqnr_db - surely;
  return result;
}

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
  outcome.judgement = judge_.judge(outcome.graph, target);
  return outcome;
}

/// By bisection. `with_all` stands for all the steps. If no attempt meets the target, the result is the best one.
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

std::vector<Tensors> Search::probing_samples() const {
  constexpr size_t kMost = 8;
  const quant::Samples some = judge_.samples().spread(kMost);
  std::vector<Tensors> samples;
  for (size_t i = 0; i < some.count; ++i) samples.push_back(some.read(i));
  return samples;
}

Outcome Search::run(const Target& target) {
  const quant::Scheme& narrow = quant::find_scheme("8a8w");
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  const auto probe = [&](const Outcome& outcome, analysis::Depth depth) {
    return probe_layers(model_.graph(), outcome.graph, probing_samples(), depth);
  };

  Outcome cheapest = attempt(narrow, {}, target);
  if (cheapest.judgement.meets(target)) return cheapest;
  // Weights grow only once all activations have 16 bits, as they alone make the file larger.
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
      probe_layers(model_.graph(), outcome.graph, probing_samples(), analysis::Depth::Everything);
  std::vector<analysis::Layer> obstacles;
  for (const size_t position : rank_layers(layers)) {
    if (obstacles.size() < kNamed) obstacles.push_back(layers[position]);
  }
  return obstacles;
}

}  // namespace hexcast::search
