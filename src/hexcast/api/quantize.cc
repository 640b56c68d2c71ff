#include <utility>

#include "hexcast/api/quantizer.h"
#include "hexcast/aten/export.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/passes/passes.h"

namespace hexcast {
namespace api {
namespace {

quant::Samples samples_of(const formats::InputList& list) {
  return {list.size(), [list = std::make_shared<formats::InputList>(list)](size_t index) { return list->read(index); }};
}

quant::Memo memo_for(const QuantizeOptions& options, const formats::InputList& list, const std::vector<size_t>& kept) {
  quant::Memo memo = {cache_if(options.settings.use_cache)};
  if (!memo.cache.is_on()) return memo;
  // Its warnings are due even if no sample runs.
  list.read(kept.front());
  memo.source = list.digest(kept).add(map_file(options.model));
  for (const auto& [name, shape] : options.shapes) memo.source.add(name, shape);
  return memo;
}

/// Outputs with few values need more samples for a steady SQNR.
size_t enough_to_judge(const ir::Graph& graph) {
  int64_t fewest = INT64_MAX;
  for (const ir::ValueId id : graph.outputs) fewest = std::min(fewest, element_count(graph.type(id).shape));
  return std::clamp<int64_t>(1000 / std::max<int64_t>(fewest, 1), 24, 256);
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

Path quantized_path(const QuantizeOptions& options) {
  return options.output_folder / (options.model.stem().string() + "_quantized.pt2");
}

/// A recipe may name a tensor of the model that a rewrite for the NPU has since replaced. That is no misspelling.
void drop_rewritten_tensors(const ir::Graph& graph, const QuantizeOptions& options, std::vector<quant::Rule>& rules) {
  const auto results_of = [](const ir::Graph& each) {
    std::set<std::string> names;
    for (const ir::Node& node : each.nodes) names.insert(each.values[node.outputs[0]].name);
    return names;
  };
  const std::set<std::string> present = results_of(graph);
  std::optional<std::set<std::string>> before;
  const auto is_rewritten = [&](const std::string& name) {
    if (present.contains(name) || name.find_first_of("*?[") != std::string::npos) return false;
    if (!before)
      before =
          results_of(passes::simplify(aten::import_program(formats::read_pt2(options.model), options.shapes).graph));
    return before->contains(name);
  };
  std::vector<quant::Rule> kept;
  for (quant::Rule& rule : rules) {
    if (std::erase_if(rule.tensors, is_rewritten) == 0 || !rule.tensors.empty()) kept.push_back(std::move(rule));
  }
  rules = std::move(kept);
}

/// Whether the file is in the form that `quantize` writes, and not one with fake quantizers.
bool is_converted(const Path& path) {
  return std::ranges::any_of(formats::read_pt2(path).graph.nodes, [](const torch::Node& node) {
    return node.target.starts_with("quantized_decomposed.dequ");
  });
}

}  // namespace

QuantizeResult save_as_given(const aten::Model& model, const QuantizeOptions& options) {
  warn(format("{} keeps its own encodings, and what has none runs in fp16; no scheme, recipe or target applies",
              options.model.string()));
  const Path path = quantized_path(options);
  formats::write_pt2(path, aten::export_program(model));
  return {path, file_size(path), "as given", 0};
}

Quantizer::Quantizer(const aten::Model& model, QuantizeOptions options, Plan plan)
    : model_(model), options_(std::move(options)), plan_(std::move(plan)) {
  drop_rewritten_tensors(model.graph, options_, plan_.recipe.rules);
  with_context(options_.settings.recipe.string(), [&] { match_rules(model.graph, plan_.recipe.rules); });
  const auto open_list = [&](const Path& path) {
    return formats::InputList(path, input_specs(model.graph), options_.preprocessing, formats::InputList::Nan::Fails);
  };
  const formats::InputList list = open_list(options_.input_list);
  const size_t period = std::min(plan_.recipe.hold_out, list.size());
  std::vector<size_t> kept;
  for (size_t i = 0; i < list.size(); ++i) (period > 1 && (i + 1) % period == 0 ? held_out_ : kept).push_back(i);
  samples_ = samples_of(list).picked(kept);
  memo_ = memo_for(options_, list, kept);

  if (plan_.target) prepare_judge(model.graph, options_.eval_list.empty() ? list : open_list(options_.eval_list));
}

void Quantizer::calibrate() {
  const quant::Choices expected = choices_of(model_.graph, plan_.recipe);
  calibrated_.emplace(std::exchange(model_.graph, {}), samples_, plan_.recipe.options, memo_, expected);
  if (plan_.target) search_.emplace(*calibrated_, plan_.recipe, *judge_);
}

void Quantizer::prepare_judge(const ir::Graph& graph, const formats::InputList& list) {
  const AccuracyTarget& target = *plan_.target;
  std::vector<size_t> numbers = held_out_;
  for (size_t i = 0; i < list.size() && held_out_.empty(); ++i) numbers.push_back(i);
  if (held_out_.empty() && options_.eval_list.empty())
    warn("one sample cannot both calibrate and judge fairly; give more, or an --eval_list");

  target_.sqnr_db = target.sqnr_db;
  const Metric top1 = top1_metric(options_.scoring.labels, list);
  const quant::Samples samples = samples_of(list).picked(numbers);
  if (!target.top1_drop && !target.metric_drop) {
    judge_.emplace(graph, samples.spread(enough_to_judge(graph)));
    return;
  }
  target_.allowed_drop = target.top1_drop ? *target.top1_drop : *target.metric_drop;
  target_.metric = [numbers, metric = target.top1_drop ? top1 : options_.scoring.metric](
                       size_t sample, const Tensors& outputs) { return metric(numbers[sample], outputs); };
  judge_.emplace(graph, samples);
}

search::Outcome Quantizer::run(double margin_db) {
  if (!calibrated_) calibrate();
  if (!search_)
    return {plan_.recipe, quant::quantize(*calibrated_, choices_of(calibrated_->graph(), plan_.recipe)), {}};
  search::Target raised = target_;
  if (raised.sqnr_db) *raised.sqnr_db += margin_db;
  return search_->run(raised);
}

Path Quantizer::output_path() const { return quantized_path(options_); }

QuantizeResult Quantizer::run_and_save() {
  if (plan_.target) return save(run());
  const quant::Options& chosen = plan_.recipe.options;
  const Digest key =
      Digest("quantized model").add(memo_.source.text(), to_toml(plan_.recipe), chosen.has_16x16, chosen.has_fp16);
  memo_.cache.remember_file(key, output_path(), [&] { save(run()); });
  return {output_path(), file_size(output_path()), chosen.scheme.name, samples_.count};
}

QuantizeResult Quantizer::save(const search::Outcome& outcome) const {
  const std::string stem = options_.model.stem().string();
  const Path path = output_path();
  formats::write_pt2(path, aten::export_program({outcome.graph, model_.signature}));
  QuantizeResult result = {path, file_size(path), search_ ? "auto" : outcome.recipe.options.scheme.name,
                           samples_.count};
  if (!search_) return result;

  const search::Judgement& judgement = outcome.judgement;
  // The search also leaves room for doubt, but what was measured decides.
  const bool is_met = search::Judgement{judgement.sqnr_db, 0, judgement.drop}.meets(target_);
  result.search = {options_.output_folder / (stem + "_recipe.toml"),
                   *plan_.target,
                   is_met,
                   judge_->samples().count,
                   judgement.sqnr_db,
                   judgement.drop};
  if (!is_met) result.search->obstacles = search_->find_obstacles(outcome);
  count_precisions(outcome, calibrated_->graph(), *result.search);
  std::error_code ignored;
  if (equivalent(result.search->recipe, options_.settings.recipe, ignored))
    result.search->recipe.replace_extension(".found.toml");
  write_file(result.search->recipe, to_toml(outcome.recipe));
  return result;
}

}  // namespace api

QuantizeResult quantize(const QuantizeOptions& options) {
  const api::Plan plan = api::make_plan(options, "8a8w");
  if (!plan.target && !(options.eval_list.empty() && options.scoring.labels.empty())) {
    throw UsageError("--eval_list and --labels serve only -c auto here; `hexcast compare` measures a model");
  }
  aten::Model model = api::load_for_calibration(options.model, options.shapes);
  if (model.graph.is_quantized()) {
    if (!api::is_converted(options.model)) return api::save_as_given(model, options);
    fail("{}: is already quantized; pass it to `hexcast compile` or `hexcast build`, or start from the float model",
         options.model.string());
  }
  api::Quantizer quantizer(std::exchange(model, {}), options, plan);
  return quantizer.run_and_save();
}

}  // namespace hexcast
