#include "hexcast/pipeline/quantizer.h"

#include <cmath>
#include <set>

#include "hexcast/aten/export.h"
#include "hexcast/base/context.h"
#include "hexcast/engine/engine.h"
#include "hexcast/pipeline/block_space.h"
#include "hexcast/pipeline/trade_off.h"
#include "hexcast/search/whole_space.h"
#include "hexcast/search/wide_layers.h"

namespace hexcast::pipeline {
namespace {

/// Outputs with few values need more samples for a steady SQNR.
size_t enough_to_judge(const ir::Graph& graph) {
  int64_t fewest = INT64_MAX;
  for (const ir::ValueId id : graph.outputs) fewest = std::min(fewest, element_count(graph.type(id).shape));
  const size_t for_outputs = std::clamp<int64_t>(1000 / std::max<int64_t>(fewest, 1), 24, 256);
  return std::max(for_outputs, quick_sample_count(graph));
}

void count_precisions(const search::Outcome& outcome, const ir::Graph& float_graph, SearchSummary& result) {
  const quant::Choices choices = choices_of(float_graph, outcome.recipe);
  for (size_t i = 0; i < choices.size(); ++i) {
    const ir::Node& node = float_graph.nodes[i];
    if (flow_of(node.op) == ir::Flow::Moves || float_graph.type(node.outputs[0]).dtype != DType::F32) continue;
    ++result.layers[choices[i].on_cpu ? "cpu" : choices[i].scheme.name];
  }
  const ir::Graph& graph = outcome.graph;
  const ir::Uses uses(graph);
  const auto bits_of = [&](ir::ValueId id) {
    return graph.type(id).encoding ? graph.type(id).encoding->grid.bits() : 0;
  };
  for (const ir::Node& node : graph.nodes) {
    const bool is_inside = uses.producer(node.inputs[0]) != nullptr;
    if (node.as<ir::Requantize>() != nullptr && is_inside && bits_of(node.inputs[0]) != bits_of(node.outputs[0]))
      ++result.conversion_count;
  }
}

/// A recipe may name a tensor of the model that a rewrite for the NPU has since replaced. That is no misspelling.
void drop_rewritten_tensors(const Model& model, std::vector<quant::Rule>& rules) {
  const auto results_of = [](const ir::Graph& each) {
    std::set<std::string> names;
    for (const ir::Node& node : each.nodes) names.insert(each.values[node.outputs[0]].name);
    return names;
  };
  const std::set<std::string> present = results_of(model.rewritten.graph);
  std::optional<std::set<std::string>> before;
  const auto is_rewritten = [&](const std::string& name) {
    if (present.contains(name) || name.find_first_of("*?[") != std::string::npos) return false;
    if (!before) before = results_of(passes::simplify(model.imported));
    return before->contains(name);
  };
  std::vector<quant::Rule> kept;
  for (quant::Rule& rule : rules) {
    if (std::erase_if(rule.tensors, is_rewritten) == 0 || !rule.tensors.empty()) kept.push_back(std::move(rule));
  }
  rules = std::move(kept);
}

bool has_nan_in_reference(const Quantized& model) {
  return std::ranges::any_of(model.built.checked.report.comparisons, [](const analysis::Comparison& comparison) {
    return std::ranges::any_of(comparison.outputs, &analysis::OutputFigures::has_nan_in_reference);
  });
}

/// Returns the predicted latency of a model that passes its check, if the compiler's estimate is behind it.
std::optional<double> estimated_latency(const Quantized& model) {
  if (!model.built.compiled || !model.has_passed()) return std::nullopt;
  const Latency& latency = model.latency();
  return latency.basis && latency.basis->estimate_ms ? std::optional(latency.predicted) : std::nullopt;
}

/// Conversions and some ops make a quantized model slower than its counted work, so the compiler decides between the
/// two.
Choice mix_or_fp16(Choice mix, const search::Target& target, const search::Search& search, const Build& build) {
  const auto& [found, built] = mix;
  const std::optional<double> mixed_ms = estimated_latency(built);
  std::optional<search::Outcome> in_fp16 = mixed_ms ? search.rival_in_fp16(found, *mixed_ms, target) : std::nullopt;
  if (!in_fp16) return mix;
  Quantized other = build(*in_fp16);
  if (estimated_latency(other).value_or(ir::kInfinity) >= *mixed_ms) return mix;
  return {std::move(*in_fp16), std::move(other)};
}

Choice fastest_that_meets(const search::Target& given, search::Search& search, const Build& build) {
  search::Target target = given;
  search::Outcome found = search.run(target);
  Quantized best = build(found);
  // The NPU is a little less exact than the host engine, and the check may have more samples than the search.
  constexpr int kMostRetries = 3;
  for (int retry = 1; retry <= kMostRetries; ++retry) {
    const double shortfall_db = best.built.checked.shortfall_db;
    if (!(shortfall_db > 0) || std::isinf(shortfall_db) || !found.judgement.meets(target)) break;
    target.spare_db = found.judgement.margin_db + shortfall_db + 0.3 * retry;
    search::Outcome outcome = search.run(target);
    if (outcome.judgement.margin_db <= found.judgement.margin_db) break;
    outcome.recipe.repairs = best.recipe.repairs;
    Quantized next = build(outcome);
    if (next.built.checked.shortfall_db > shortfall_db) break;
    carry_faults_over(best.built, next.built);
    best = std::move(next);
    found = std::move(outcome);
  }
  return mix_or_fp16({std::move(found), std::move(best)}, given, search, build);
}

}  // namespace

Quantizer::Quantizer(const Model& model, quant::Recipe recipe, quant::Samples samples, quant::Memo memo, Path scratch)
    : model_(model.rewritten),
      source_lines_(model_.graph),
      recipe_(std::move(recipe)),
      samples_(std::move(samples)),
      memo_(std::move(memo)),
      scratch_(std::move(scratch)) {
  drop_rewritten_tensors(model, recipe_.rules);
  match_rules(model_.graph, recipe_.rules);
}

std::unique_ptr<search::Space> Quantizer::calibrate() {
  const ir::Graph graph = std::exchange(model_.graph, {});
  const int64_t blocks = recipe_.options.settings.blocks;
  if (blocks == 1) return std::make_unique<search::WholeSpace>(graph, samples_, recipe_, memo_);
  return std::make_unique<BlockSpace>(split_into_blocks(graph, blocks), samples_, recipe_,
                                      BlockOptions{memo_, scratch_});
}

quant::Choices Quantizer::fixed_choices(const search::Space& space) const {
  const quant::Options& options = recipe_.options;
  // Blocks cannot be quantized again, and methods that share weights would not all choose the same layers.
  const bool is_free = !options.settings.mixed && options.settings.blocks == 1 && memo_.shared == nullptr;
  if (is_free && options.refine && options.scheme.has_narrow_weights())
    return with_sensitive_layers_widened(space, recipe_, samples_);
  return choices_of(space.graph(), recipe_);
}

torch::Program Quantizer::exported(const ir::Graph& graph) const {
  return aten::export_program({graph, model_.signature});
}

Quantized Quantizer::checked(torch::Program program, quant::Recipe recipe, const Check& check) const {
  // So the check sees the very graph that `compile` makes of the file.
  aten::Model model = rewrite_model(aten::import_program(program)).rewritten;
  source_lines_.add_to(model.graph);
  Built built = check(model, recipe.repairs);
  if (built.compiled) recipe.repairs = built.compiled->repairs;
  if (!recipe.repairs.empty()) program = exported(with_repairs(model.graph, recipe.repairs));
  return {std::move(program), std::move(recipe), std::move(built)};
}

Quantized Quantizer::run(const Check& check) {
  if (model_.graph.is_quantized()) return adopt(exported(model_.graph), check);
  std::unique_ptr<search::Space> space = calibrate();
  torch::Program program = exported(space->quantize(fixed_choices(*space)));
  // Its memory is better spent on the check.
  space.reset();
  return adopt(std::move(program), check);
}

Quantized Quantizer::adopt(torch::Program program, const Check& check) {
  model_.graph = {};
  return checked(std::move(program), recipe_, check);
}

Quantized Quantizer::search(const Checker& checker, const Check& check, const Aim& aim) {
  const bool needs_all =
      !checker.requirement().is_target || checker.aims_at_score() || !model_.graph.initial_state.empty();
  const search::Judge judge =
      needs_all ? checker.judge()
                : checker.judge().thinned(enough_to_judge(model_.graph), quick_sample_count(model_.graph));
  constexpr size_t kSamplesOfGlance = 4;
  constexpr double kWorkOfSlowModel = 2e9;
  const search::Judge glancer = judge.thinned(kSamplesOfGlance, 0);
  search::Meters meters = {.measure = std::bind_front(search::judgement_of, std::cref(judge)),
                           .confirm = std::bind_front(search::judgement_of, std::cref(checker.judge())),
                           .time = [&](const ir::Graph& graph) { return compiler::rough_latency(graph, aim.chip); }};
  if (!needs_all && engine::work_of(model_.graph) > kWorkOfSlowModel)
    meters.glance = std::bind_front(search::judgement_of, std::cref(glancer));
  const std::unique_ptr<search::Space> space = calibrate();
  search::Search search(*space, recipe_, std::move(meters));

  const search::Target target = {checker.requirement(), aim.spare_db};
  const Build build = [&](const search::Outcome& each) { return checked(exported(each.graph), each.recipe, check); };
  auto [found, best] = aim.latency_ms ? most_accurate_within(*aim.latency_ms, search, target, build)
                                      : fastest_that_meets(target, search, build);
  if (aim.wants_frontier) best.frontier = find_frontier(best, search, target, build, aim.latency_ms);

  SearchSummary summary = {found.judgement, judge.positions_where(&search::TestSample::is_measured).size()};
  // Where the host engine meets the target, or the reference has NaN, no layer's rounding is to blame.
  if (!best.built.checked.is_met_on_host && !has_nan_in_reference(best))
    summary.obstacles = search.find_obstacles(found);
  if (!best.built.checked.is_met_on_host && recipe_.options.settings.blocks > 1) {
    best.built.checked.report.verdict->problems.push_back(
        format("in blocks, the search goes no further than 16a8w; leave {} out", spelled("blocks")));
  }
  if (best.built.compiled && found.judgement.hardest_samples.count > 0)
    summary.effects = space->effects(found.graph, found.judgement.hardest_samples.read(0));
  count_precisions(found, space->graph(), summary);
  best.search = std::move(summary);
  return std::move(best);
}

}  // namespace hexcast::pipeline
