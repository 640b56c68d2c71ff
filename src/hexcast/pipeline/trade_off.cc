#include "hexcast/pipeline/trade_off.h"

#include <ranges>

#include "hexcast/base/text.h"

namespace hexcast::pipeline {
namespace {

/// Returns the position of the finest mix within the time, or 0.
size_t finest_within(const std::vector<search::Mix>& mixes, double milliseconds) {
  const auto beyond = std::ranges::upper_bound(mixes, milliseconds, {}, &search::Mix::milliseconds);
  return std::max<ptrdiff_t>(beyond - mixes.begin() - 1, 0);
}

bool is_usable(const Quantized& model) {
  const Checked& checked = model.built.checked;
  const analysis::Comparison* compiled = checked.report.find("float_vs_compiled");
  return !checked.is_ruined && model.built.compiled->problems.empty() &&
         (compiled == nullptr || compiled->sqnr_db() >= analysis::kFloor.sqnr_db);
}

}  // namespace

void require_latency(const Compiled& compiled, double milliseconds, analysis::Verdict& verdict) {
  verdict.requirement += format(", within a predicted {:.3g} ms", milliseconds);
  const double predicted = compiled.module.methods.at(0).prediction.latency.predicted;
  if (predicted <= milliseconds) return;
  verdict.problems.push_back(format(
      "the fastest model has a predicted latency of {:.3g} ms, where {:.3g} ms are allowed", predicted, milliseconds));
}

Choice most_accurate_within(double milliseconds, search::Search& search, const search::Target& target,
                            const Build& build) {
  constexpr int kMostCompiles = 5;
  const std::vector<search::Mix> mixes = search.trade_offs(target);
  const auto merit_of = [&](const Quantized& model) {
    const bool fits = model.latency().predicted <= milliseconds;
    return std::pair(fits, fits ? model.sqnr_db() : -model.latency().predicted);
  };
  std::optional<Choice> best;
  // The mixes from `first` up to `end` may still be the finest that fits.
  size_t first = 0;
  size_t end = mixes.size();
  double correction = 1;
  for (int round = 1; round <= kMostCompiles && first < end; ++round) {
    const bool is_last_chance = round == kMostCompiles && first == 0;
    const size_t index =
        is_last_chance ? 0 : std::clamp(finest_within(mixes, milliseconds / correction), first, end - 1);
    search::Outcome outcome = search.attempt(mixes[index], target);
    Quantized model = build(outcome);
    // The compiled model's prediction rests on the compiler's estimate, so it corrects the rough ones of its
    // neighbours.
    correction = model.latency().predicted / mixes[index].milliseconds;
    const bool fits = model.latency().predicted <= milliseconds;
    (fits ? first : end) = fits ? index + 1 : index;
    if (!best || merit_of(model) > merit_of(best->quantized)) best = {std::move(outcome), std::move(model)};
    if (fits && finest_within(mixes, milliseconds / correction) < first) break;
  }
  Built& built = best->quantized.built;
  require_latency(*built.compiled, milliseconds, *built.checked.report.verdict);
  return std::move(*best);
}

std::vector<Quantized> find_frontier(const Quantized& chosen, search::Search& search, const search::Target& target,
                                     const Build& build) {
  constexpr size_t kMostModels = 5;
  const std::vector<search::Mix> mixes = search.trade_offs(target);
  // A transformer's fastest mixes are often ruined, and are not worth compiling.
  const auto is_ruined = [&](const search::Mix& mix) {
    return search.attempt(mix, target).judgement.sqnr_db < analysis::kFloor.sqnr_db;
  };
  const size_t first = std::ranges::partition_point(mixes, is_ruined) - mixes.begin();
  const size_t count = std::min(kMostModels, mixes.size() - first);

  std::vector<Quantized> models = {{{}, chosen.recipe, chosen.built}};
  for (size_t i = 0; i < count; ++i) {
    const size_t index = first + i * (mixes.size() - first - 1) / std::max<size_t>(count - 1, 1);
    models.push_back(build(search.attempt(mixes[index], target)));
    models.back().program = {};
  }
  std::ranges::stable_sort(models, {},
                           [](const Quantized& each) { return std::pair(each.latency().predicted, -each.sqnr_db()); });
  std::vector<Quantized> frontier;
  for (Quantized& model : models) {
    if (is_usable(model) && (frontier.empty() || model.sqnr_db() > frontier.back().sqnr_db()))
      frontier.push_back(std::move(model));
  }
  return frontier;
}

}  // namespace hexcast::pipeline
