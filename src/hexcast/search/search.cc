#include "hexcast/search/search.h"

#include <cmath>
#include <ranges>
#include <set>

#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/search/bracket.h"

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

double total_cost(const Steps& steps) {
  double cost = 0;
  for (const Step& step : steps) cost += step.cost;
  return cost;
}

/// The time of a smaller model is mostly that of the call, whatever its precisions.
bool is_large(const ir::Graph& graph) {
  constexpr double kLeastWork = 2e8;
  return engine::work_of(graph) > kLeastWork;
}

bool is_cnn(const ir::Graph& graph) {
  int64_t in_convolutions = 0;
  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Conv>() != nullptr) in_convolutions += weight_count(graph, node);
  }
  return in_convolutions > all_weights(graph) / 2;
}

bool widens_table(const ir::Graph& graph, const Step& step) {
  return std::ranges::any_of(step.nodes, [&](size_t index) { return reads_table(graph, graph.nodes[index]); });
}

bool is_fp16(const Step& step) { return step.scheme != nullptr && !step.scheme->activations; }

/// If the NPU's fp16 missed the target, no higher aim could help. So a mix with more fp16 must keep room, or lose none.
Target with_room_for_fp16(Target target, const Judgement& before) {
  constexpr double kRoomDb = 2;
  target.spare_db = std::min(before.margin_db, target.spare_db + kRoomDb);
  return target;
}

/// Returns counts of steps that leave less and less of the steps' noise: about 1.5 dB less for each.
std::vector<size_t> counts_by_noise(const Steps& steps) {
  constexpr double kFactor = 0.7;
  constexpr double kLeastLeft = 1e-4;
  double total = 0;
  for (const Step& step : steps) total += step.noise;
  std::vector<size_t> counts;
  double left = total;
  double next = total * kFactor;
  const size_t longest_stride = std::max<size_t>(steps.size() / 8, 1);
  for (size_t count = 1; count < steps.size() && (total == 0 || next > total * kLeastLeft); ++count) {
    left -= steps[count - 1].noise;
    if (left >= next && count < (counts.empty() ? 0 : counts.back()) + longest_stride) continue;
    counts.push_back(count);
    next = left * kFactor;
  }
  return counts;
}

}  // namespace

Outcome Search::quantized(const quant::Scheme& base, std::span<const Step> steps) const {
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
  return {recipe, space_.quantize(choices_of(graph, recipe)), {}, {steps.begin(), steps.end()}};
}

Outcome Search::attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const {
  Outcome outcome = quantized(base, steps);
  outcome.judgement = meters_.measure(outcome.graph, target);
  if (&base == &quant::find_scheme("16a8w") && !steps.empty()) history_.emplace_back(outcome.steps, outcome.judgement);
  return outcome;
}

/// A plain scheme is often far from the target, and then a few samples show on which side.
Outcome Search::first_look(const quant::Scheme& scheme, const Target& target) const {
  if (!meters_.glance) return attempt(scheme, {}, target);
  constexpr double kClearlyAboveDb = 3;
  constexpr double kClearlyBelowDb = -6;
  Outcome outcome = quantized(scheme, {});
  outcome.judgement = meters_.glance(outcome.graph, target);
  outcome.is_glanced = true;
  const double margin_db = outcome.judgement.margin_db - target.spare_db;
  return margin_db > kClearlyAboveDb || margin_db < kClearlyBelowDb ? outcome : measured_in_full(outcome, target);
}

Outcome Search::measured_in_full(Outcome outcome, const Target& target) const {
  if (std::exchange(outcome.is_glanced, false)) outcome.judgement = meters_.measure(outcome.graph, target);
  return outcome;
}

/// Finds the fewest steps that meet the target. `with_all` is the outcome with all the steps. If no attempt meets the
/// target, the result is the best attempt.
Outcome Search::fewest_steps(const quant::Scheme& base, const Steps& steps, const Judgement& without, Outcome with_all,
                             const Target& target) const {
  constexpr double kTolerance = 0.04;
  // Each call moves all weights, so a hundredth of those is nothing in the model's time or size.
  const double negligible_bytes = static_cast<double>(all_weights(space_.graph())) / 100;
  Bracket bracket(steps, without, with_all.judgement, target, is_large(space_.graph()) ? kTolerance : 0,
                  negligible_bytes);
  Outcome best = std::move(with_all);
  while (const std::optional<size_t> count = bracket.next()) {
    Outcome outcome = attempt(base, std::span(steps).first(*count), target);
    bracket.record(*count, outcome.judgement);
    if (outcome.judgement.meets(target) ||
        (!best.judgement.meets(target) && is_better(outcome.judgement, best.judgement)))
      best = std::move(outcome);
  }
  return measured_in_full(std::move(best), target);
}

/// Times the mixes that take a third, two thirds and all of the further steps too. The fastest replaces `found` if it
/// meets the target, and its time is below that ratio to the time of `found`.
Outcome Search::fastest_extension(Outcome found, const Steps& further, double most_time_ratio,
                                  const Target& target) const {
  if (!meters_.time || !is_large(space_.graph())) return found;
  double least = meters_.time(found.graph) * most_time_ratio;
  std::optional<Outcome> fastest;
  for (const size_t count : std::set{further.size() / 3, 2 * further.size() / 3, further.size()}) {
    Steps steps = found.steps;
    steps.insert(steps.end(), further.begin(), further.begin() + static_cast<ptrdiff_t>(count));
    Outcome outcome = quantized(found.recipe.options.scheme, steps);
    const double time = meters_.time(outcome.graph);
    if (time >= least) continue;
    least = time;
    fastest = std::move(outcome);
  }
  if (!fastest) return found;
  fastest->judgement = meters_.measure(fastest->graph, target);
  return fastest->judgement.meets(target) ? std::move(*fastest) : std::move(found);
}

/// The conversions between 8 and 16 bits can take longer than the narrow layers save. So this also times mixes that
/// have more layers at 16 bits than the target needs.
Outcome Search::with_fewer_conversions(Outcome found, const Target& target) const {
  if (found.steps.empty() || given_.options.scheme.activations != ir::kUnsigned8) return found;
  // The counted work understates what 8-bit convolutions save, and in a CNN they repay their conversions.
  if (is_cnn(space_.graph())) return found;
  Steps further(to_16a8w_->begin() + std::ssize(found.steps), to_16a8w_->end());
  std::erase_if(further, [&](const Step& step) { return widens_table(space_.graph(), step); });
  // The counted work understates conversions, so a near tie goes to the model with fewer, which is more accurate too.
  constexpr double kNearTie = 1.03;
  return fastest_extension(std::move(found), further, kNearTie, target);
}

/// Returns the steps to fp16 that an outcome lacks, if it has any of them.
Steps Search::further_fp16(const Outcome& found) const {
  if (std::ranges::none_of(found.steps, is_fp16)) return {};
  Steps further = *further_;
  std::erase_if(further, [&](const Step& step) {
    return !is_fp16(step) || widens_table(space_.graph(), step) || std::ranges::count(found.steps, step) > 0;
  });
  return further;
}

/// A mix of 16-bit and fp16 layers can be slower than fp16 throughout, for the same reason.
Outcome Search::with_more_fp16(Outcome found, const Target& target) const {
  const Steps further = further_fp16(found);
  if (further.empty()) return found;
  const Target with_room = with_room_for_fp16(target, found.judgement);
  // fp16 makes the file larger, and a gain of less than 1% is within the error of the prediction.
  constexpr double kClearGain = 0.99;
  return fastest_extension(std::move(found), further, kClearGain, with_room);
}

std::optional<Mix> Search::in_fp16(const quant::Scheme& base) const {
  const std::optional<Step> step = space_.step_to_fp16();
  if (!step || !meters_.time) return std::nullopt;
  return Mix{&base, {*step}, meters_.time(quantized(base, {&*step, 1}).graph)};
}

std::optional<Outcome> Search::rival_in_fp16(const Outcome& found, double milliseconds, const Target& target) const {
  std::optional<Mix> mix = in_fp16(found.recipe.options.scheme);
  // Counted work understates the conversions between fp16 and integers, so it cannot tell that such a mix is faster.
  if (!mix || (mix->milliseconds >= milliseconds && std::ranges::none_of(found.steps, is_fp16))) return std::nullopt;
  if (!found.steps.empty() && is_fp16(found.steps.back()) && further_fp16(found).empty()) return std::nullopt;
  mix->steps.insert(mix->steps.begin(), found.steps.begin(), found.steps.end());
  Outcome outcome = attempt(*mix, target);
  if (!outcome.judgement.meets(with_room_for_fp16(target, found.judgement))) return std::nullopt;
  return outcome;
}

/// The noisiest layers can hide the ones that matter once those are widened. So if the result widens most weights, this
/// keeps its first steps, ranks the others again on the model that has those, and bisects once more.
Outcome Search::with_second_ranking(const quant::Scheme& base, Outcome found, const Judgement& without,
                                    const Target& target) const {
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
  Outcome second = fewest_steps(base, steps, without, found, target);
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
    if (keeps_score && outcome.judgement.meets(target) && meters_.confirm(outcome.graph, target).meets(target))
      found = std::move(outcome);
  }
  return found;
}

Outcome Search::run(const Target& target) {
  const quant::Scheme& narrow = given_.options.scheme;
  Outcome cheapest = first_look(narrow, target);
  if (cheapest.judgement.meets(target)) cheapest = measured_in_full(std::move(cheapest), target);
  if (cheapest.judgement.meets(target)) return cheapest;

  // Weights get over 8 bits only once all activations have 16, as only wider weights make the file larger.
  Outcome all_wide = first_look(quant::find_scheme("16a8w"), target);
  if (all_wide.judgement.meets(target)) {
    if (!to_16a8w_) to_16a8w_ = space_.steps_to_16a8w(cheapest.graph, cheapest.judgement.hardest_samples);
    all_wide = fewest_steps(narrow, *to_16a8w_, cheapest.judgement, std::move(all_wide), target);
  }
  // A glance may have missed the hard samples.
  if (all_wide.judgement.meets(target)) return with_fewer_conversions(std::move(all_wide), target);
  return search_beyond_16a8w(measured_in_full(std::move(all_wide), target), target);
}

std::vector<Mix> Search::trade_offs(const Target& target) {
  const quant::Scheme& narrow = given_.options.scheme;
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  if (!to_16a8w_) {
    const Outcome cheapest = first_look(narrow, target);
    to_16a8w_ = space_.steps_to_16a8w(cheapest.graph, cheapest.judgement.hardest_samples);
  }
  if (!further_) {
    const Outcome all_wide = first_look(wide, target);
    further_ = space_.steps_beyond_16a8w(all_wide.graph, all_wide.judgement.hardest_samples);
  }
  std::vector<Mix> mixes;
  for (const auto& [base, steps] : {std::pair(&narrow, &*to_16a8w_), std::pair(&wide, &*further_)}) {
    mixes.push_back({base, {}});
    for (const size_t count : counts_by_noise(*steps))
      mixes.push_back({base, {steps->begin(), steps->begin() + static_cast<ptrdiff_t>(count)}});
  }
  if (given_.options.has_16x16 && !further_->empty()) mixes.push_back({&quant::find_scheme("16a16w"), {}});

  std::vector<Mix> kept;
  Progress progress("Predicting latencies", mixes.size());
  for (Mix& mix : std::views::reverse(mixes)) {
    mix.milliseconds = meters_.time(quantized(*mix.base, mix.steps).graph);
    if (kept.empty() || mix.milliseconds < kept.back().milliseconds) kept.push_back(std::move(mix));
    progress.step();
  }
  std::ranges::reverse(kept);
  return kept;
}

/// Returns the cheapest earlier attempt beyond 16a8w that meets the target, or else the one with all the steps.
Outcome Search::cheapest_known(const Target& target) const {
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  auto enough = history_ | std::views::filter([&](const auto& each) { return each.second.meets(target); });
  const auto cheapest = std::ranges::min_element(enough, {}, [](const auto& each) { return total_cost(each.first); });
  if (cheapest == enough.end()) return attempt(wide, *further_, target);
  Outcome outcome = quantized(wide, cheapest->first);
  outcome.judgement = cheapest->second;
  return outcome;
}

Outcome Search::search_beyond_16a8w(Outcome all_wide, const Target& target) {
  const quant::Scheme& wide = quant::find_scheme("16a8w");
  if (!further_) further_ = space_.steps_beyond_16a8w(all_wide.graph, all_wide.judgement.hardest_samples);
  if (further_->empty()) return all_wide;
  const Outcome known = cheapest_known(target);
  Outcome best = fewest_steps(wide, known.steps, all_wide.judgement, known, target);
  if (best.judgement.meets(target)) {
    best = with_second_ranking(wide, std::move(best), all_wide.judgement, target);
    return with_more_fp16(without_needless_steps(wide, std::move(best), target), target);
  }

  // fp16 is coarser than 16 bits where a tensor has no outliers.
  if (Outcome integers = attempt(quant::find_scheme(given_.options.has_16x16 ? "16a16w" : "16a8w"), {}, target);
      is_better(integers.judgement, best.judgement))
    best = std::move(integers);
  if (best.judgement.meets(target) || !given_.options.allows_cpu) return best;
  // The CPU is worth its round trips only if it reaches the target.
  const Steps to_cpu = with_cpu_for_fp16(space_.graph(), *further_);
  Outcome in_float32 = attempt(wide, to_cpu, target);
  if (!in_float32.judgement.meets(target)) return best;
  return fewest_steps(wide, to_cpu, all_wide.judgement, std::move(in_float32), target);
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
