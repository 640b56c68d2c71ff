#include "hexcast/api/quantizer.h"

#include <utility>

#include "hexcast/aten/export.h"
#include "hexcast/formats/torch/pt2.h"

namespace hexcast::api {
namespace {

quant::Memo memo_for(const QuantizeOptions& options, const SampleLists& lists) {
  quant::Memo memo = {cache_if(options.settings.use_cache)};
  if (!memo.cache.is_on()) return memo;
  memo.source = lists.input_list.digest(lists.dataset.calibration).add(bytes_of(options.model));
  for (const auto& [name, shape] : options.shapes) memo.source.add(name, shape);
  return memo;
}

/// Outputs with few values need more samples for a steady SQNR.
size_t enough_to_judge(const ir::Graph& graph) {
  int64_t fewest = INT64_MAX;
  for (const ir::ValueId id : graph.outputs) fewest = std::min(fewest, element_count(graph.type(id).shape));
  const size_t for_outputs = std::clamp<int64_t>(1000 / std::max<int64_t>(fewest, 1), 24, 256);
  return std::max(for_outputs, pipeline::quick_sample_count(graph));
}

void count_precisions(const search::Outcome& outcome, const ir::Graph& float_graph, SearchResult& result) {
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
void drop_rewritten_tensors(const pipeline::Model& model, std::vector<quant::Rule>& rules) {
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

}  // namespace

Path save_recipe(const quant::Recipe& recipe, const std::string& name, const Path& model, OutputFolder& folder) {
  write_file(folder.stage(name, {model}), to_toml(recipe));
  return folder.path(name);
}

Quantizer::Quantizer(const pipeline::Model& model, QuantizeOptions options, Plan plan, const SampleLists& lists,
                     OutputFolder& folder, FileNames names, quant::SharedWeights* shared)
    : model_(model.rewritten),
      source_lines_(model_.graph),
      options_(std::move(options)),
      plan_(std::move(plan)),
      folder_(folder),
      names_(std::move(names)),
      staged_(folder.stage(names_.quantized(), {options_.model.file()})),
      is_as_given_(model_.graph.is_quantized()),
      provenance_(provenance_for(options_, lists)),
      samples_(lists.dataset.samples.picked(lists.dataset.calibration)) {
  if (is_as_given_) return;
  drop_rewritten_tensors(model, plan_.recipe.rules);
  with_context(options_.settings.recipe.string(), [&] { match_rules(model_.graph, plan_.recipe.rules); });
  memo_ = memo_for(options_, lists);
  memo_.shared = shared;
}

void Quantizer::calibrate() {
  const quant::Choices expected = choices_of(model_.graph, plan_.recipe);
  calibrated_.emplace(std::exchange(model_.graph, {}), samples_, plan_.recipe.options, memo_, expected);
}

void Quantizer::write(const ir::Graph& graph) const {
  write_model(staged_, aten::export_program({graph, model_.signature}), provenance_);
}

Quantizer::Attempt Quantizer::check_written(search::Outcome outcome, const Check& check) const {
  aten::Model reloaded = load_for_npu(staged_, {}).rewritten;
  source_lines_.add_to(reloaded.graph);
  pipeline::Built built = check(reloaded, outcome.recipe.repairs);
  if (built.compiled) outcome.recipe.repairs = built.compiled->repairs;
  return {std::move(outcome), std::move(reloaded), std::move(built)};
}

Quantizer::Attempt Quantizer::run_as_planned(const Check& check) {
  if (is_as_given_) {
    write(model_.graph);
  } else {
    const quant::Options& chosen = plan_.recipe.options;
    const Digest key =
        Digest("quantized model").add(memo_.source.text(), to_toml(plan_.recipe), chosen.has_16x16, chosen.has_fp16);
    // A method with shared weights depends on the methods before it, and the later ones depend on its calibration.
    const Cache cache = memo_.shared != nullptr ? Cache() : memo_.cache;
    cache.remember_file(key, staged_, [&] {
      calibrate();
      write(quant::quantize(*calibrated_, choices_of(calibrated_->graph(), plan_.recipe)));
    });
  }
  // Their memory is better spent on the check.
  calibrated_.reset();
  model_.graph = {};
  return check_written({plan_.recipe, {}, {}}, check);
}

Quantizer::Attempt Quantizer::run_search(const pipeline::Checker& checker, const Check& check) {
  const search::Judge& judge = checker.judge();
  const bool needs_all = !plan_.target->sqnr_db || plan_.target->top1_drop || plan_.target->metric_drop ||
                         !model_.graph.initial_state.empty();
  const size_t enough = enough_to_judge(model_.graph);
  calibrate();
  search_.emplace(*calibrated_, plan_.recipe, needs_all ? judge : judge.thinned(enough));

  search::Target target = {checker.requirement()};
  search::Outcome outcome = search_->run(target);
  write(outcome.graph);
  Attempt best = check_written(std::move(outcome), check);
  // The NPU is a little less exact than the host engine, and the check may have more samples than the search.
  constexpr int kMostRetries = 3;
  for (int retry = 1; retry <= kMostRetries; ++retry) {
    const double shortfall_db = best.built.checked.shortfall_db;
    if (!(shortfall_db > 0) || std::isinf(shortfall_db) || !best.outcome.judgement.meets(target)) break;
    target.spare_db = best.outcome.judgement.margin_db + shortfall_db + 0.3 * retry;
    outcome = search_->run(target);
    if (outcome.judgement.margin_db <= best.outcome.judgement.margin_db) break;
    outcome.recipe.repairs = best.outcome.recipe.repairs;
    write(outcome.graph);
    Attempt next = check_written(std::move(outcome), check);
    if (next.built.checked.shortfall_db > shortfall_db) {
      write(best.outcome.graph);
      break;
    }
    carry_faults_over(best.built, next.built);
    best = std::move(next);
  }
  return best;
}

SearchResult Quantizer::describe_search(const Attempt& found) const {
  const pipeline::Checked& checked = found.built.checked;
  SearchResult result = {.target = *plan_.target,
                         .is_met = checked.report.verdict->has_passed(),
                         .sample_count = search_->judge().positions_where(&search::TestSample::is_measured).size(),
                         .sqnr_db = found.outcome.judgement.sqnr_db,
                         .drop = found.outcome.judgement.drop};
  // Where the host engine meets the target, no layer's rounding is to blame.
  if (!checked.is_met_on_host) result.obstacles = search_->find_obstacles(found.outcome);
  count_precisions(found.outcome, calibrated_->graph(), result);
  return result;
}

std::pair<QuantizeResult, pipeline::Built> Quantizer::run(const pipeline::Checker& checker, const Check& check) {
  const bool searches = plan_.target && !is_as_given_;
  Attempt found = searches ? run_search(checker, check) : run_as_planned(check);
  const quant::Recipe& recipe = found.outcome.recipe;
  provenance_.is_ruined = found.built.checked.is_ruined;
  if (!recipe.repairs.empty()) {
    write(pipeline::with_repairs(found.reloaded.graph, recipe.repairs));
  } else if (text_of(read_provenance(staged_)) != text_of(provenance_)) {
    // The model is ruined, or the cache has it from a run for another chip.
    write_model(staged_, formats::read_pt2(staged_), provenance_);
  }

  QuantizeResult result = {folder_.path(names_.quantized()), file_size(staged_),
                           searches ? "auto" : recipe.options.scheme.name, samples_.count};
  if (is_as_given_) result = {result.quantized, result.size, "as given", 0};
  if (searches) result.search = describe_search(found);
  if (searches || (recipe.repairs != plan_.recipe.repairs && !is_as_given_))
    result.recipe = save_recipe(recipe, names_.recipe(options_), result.quantized, folder_);
  if (searches) result.search->recipe = result.recipe;
  return {std::move(result), std::move(found.built)};
}

}  // namespace hexcast::api
