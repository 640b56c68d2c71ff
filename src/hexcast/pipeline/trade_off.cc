#include "hexcast/pipeline/trade_off.h"

#include <ranges>

#include "hexcast/base/text.h"
#include "hexcast/latency/parameters.h"
#include "hexcast/search/time_limit.h"

namespace hexcast::pipeline {
namespace {

bool is_usable(const Quantized& model) {
  const Checked& checked = model.built.checked;
  const analysis::Comparison* compiled = checked.report.find("float_vs_compiled");
  return !checked.is_ruined && model.built.compiled->problems.empty() &&
         (compiled == nullptr || compiled->sqnr_db() >= analysis::kFloor.sqnr_db);
}

}  // namespace

void require_latency(const Compiled& compiled, double milliseconds, analysis::Verdict& verdict) {
  const double predicted = compiled.module.methods.at(0).prediction.latency.predicted;
  const bool fits = predicted <= milliseconds;
  const std::string limit = format("a predicted latency of {} ms", milliseconds);
  verdict.requirement = !fits && verdict.has_passed() ? limit : format("{} and {}", verdict.requirement, limit);
  if (fits) return;
  verdict.problems.push_back(
      format("the model has a predicted latency of {:.5g} ms, where {} ms are allowed", predicted, milliseconds));
}

Choice most_accurate_within(double milliseconds, search::Search& search, const search::Target& target,
                            const Build& build) {
  const auto merit_of = [&](const Quantized& model) {
    const bool fits = model.latency().predicted <= milliseconds;
    return std::tuple(fits, fits && model.has_passed(), fits ? model.sqnr_db() : -model.latency().predicted);
  };
  std::optional<Choice> best;
  const auto compiled_time_of = [&](search::Outcome outcome) {
    Quantized model = build(outcome);
    const double time = model.latency().predicted;
    if (!best || merit_of(model) > merit_of(best->quantized)) best = {std::move(outcome), std::move(model)};
    return time;
  };
  const auto time_of_mix = [&](const search::Mix& mix) { return compiled_time_of(search.attempt(mix, target)); };
  const std::vector<search::Mix> mixes = search.trade_offs(target);
  const double correction = search::find_finest_that_fits(mixes, milliseconds, time_of_mix);
  const auto fits = [&] { return best->quantized.latency().predicted <= milliseconds; };
  // The counted work can rank the narrowest mix behind a finer one that the compiler finds slower.
  const search::Mix narrowest = search.narrowest();
  if (!fits() && (mixes.front().base != narrowest.base || !mixes.front().steps.empty())) time_of_mix(narrowest);

  // Neither fp16 nor the default build's model need lie on the path of those mixes.
  const std::optional<search::Mix> in_fp16 = search.in_fp16(quant::find_scheme("16a8w"));
  if (in_fp16 && in_fp16->milliseconds * std::min(correction, 1.0) <= latency::spread_without_estimate() * milliseconds)
    time_of_mix(*in_fp16);
  if (fits() && !best->quantized.has_passed()) compiled_time_of(search.run(target));

  Built& built = best->quantized.built;
  require_latency(*built.compiled, milliseconds, *built.checked.report.verdict);
  return std::move(*best);
}

std::vector<Quantized> find_frontier(const Quantized& chosen, search::Search& search, const search::Target& target,
                                     const Build& build, std::optional<double> most_milliseconds) {
  constexpr size_t kMostModels = 5;
  const std::vector<search::Mix> mixes = search.trade_offs(target);
  // A transformer's fastest mixes are often ruined, and are not worth compiling.
  const auto is_ruined = [&](const search::Mix& mix) {
    return search.attempt(mix, target).judgement.sqnr_db < analysis::kFloor.sqnr_db;
  };
  const size_t first = std::ranges::partition_point(mixes, is_ruined) - mixes.begin();
  std::vector<search::Mix> tried;
  if (std::optional<search::Mix> in_fp16 = search.in_fp16(quant::find_scheme("16a8w"))) tried.push_back(*in_fp16);
  const size_t count = std::min(kMostModels - tried.size(), mixes.size() - first);
  for (size_t i = 0; i < count; ++i)
    tried.push_back(mixes[first + i * (mixes.size() - first - 1) / std::max<size_t>(count - 1, 1)]);

  std::vector<Quantized> models = {{{}, chosen.recipe, chosen.built}};
  for (const search::Mix& mix : tried) {
    Quantized& model = models.emplace_back(build(search.attempt(mix, target)));
    model.program = {};
    if (most_milliseconds)
      require_latency(*model.built.compiled, *most_milliseconds, *model.built.checked.report.verdict);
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
