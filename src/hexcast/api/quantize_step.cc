#include "hexcast/api/quantize_step.h"

#include "hexcast/api/cached_check.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/torch/pt2.h"

namespace hexcast::api {
namespace {

/// Without a chip, the search goes by the latency on this one.
constexpr const char* kTypicalChip = "SM8750";

quant::Memo memo_for(const QuantizeOptions& options, const SampleLists& lists) {
  quant::Memo memo = {cache_if(options.settings.use_cache)};
  if (!memo.cache.is_on()) return memo;
  memo.source = lists.input_list.digest(lists.dataset.calibration).add(bytes_of(options.model));
  for (const Path& file : onnx::external_files(options.model)) memo.source.add(map_file(file));
  for (const auto& [name, shape] : options.shapes) memo.source.add(name, shape);
  return memo;
}

SearchResult describe_search(const pipeline::Quantized& quantized, const AccuracyTarget& target, const Path& recipe) {
  const pipeline::SearchSummary& found = *quantized.search;
  return {.recipe = recipe,
          .target = target,
          .is_met = quantized.has_passed(),
          .sample_count = found.sample_count,
          .sqnr_db = found.judgement.sqnr_db,
          .drop = found.judgement.drop,
          .layers = found.layers,
          .conversion_count = found.conversion_count,
          .obstacles = found.obstacles};
}

}  // namespace

QuantizeStep::QuantizeStep(const pipeline::Model& model, QuantizeOptions options, Plan plan, const SampleLists& lists,
                           OutputFolder& folder, FileNames names, quant::SharedWeights* shared)
    : options_(std::move(options)),
      plan_(std::move(plan)),
      folder_(folder),
      names_(std::move(names)),
      staged_(folder.stage(names_.quantized(), {options_.model.file()})),
      is_as_given_(model.rewritten.graph.is_quantized()),
      provenance_(provenance_for(options_, lists)),
      sample_count_(lists.dataset.calibration.size()) {
  if (!is_as_given_) memo_ = memo_for(options_, lists);
  memo_.shared = shared;
  with_context(options_.settings.recipe.string(), [&] {
    quantizer_.emplace(model, plan_.recipe, lists.dataset.samples.picked(lists.dataset.calibration), memo_,
                       folder.staging());
  });
}

std::pair<QuantizeResult, pipeline::Quantized> QuantizeStep::run(const pipeline::Checker& checker,
                                                                 const pipeline::Quantizer::Check& check) {
  const bool searches = plan_.target && !is_as_given_;
  // A method with shared weights depends on the methods before it, and the later ones depend on its calibration.
  const Cache cache = searches || memo_.shared != nullptr ? Cache() : memo_.cache;
  const std::optional<Bytes> cached = cache.find<Bytes>(key());

  const auto quantize = [&] {
    if (cached) return quantizer_->adopt(formats::read_pt2({names_.quantized(), *cached}), check);
    if (!searches) return quantizer_->run(check);
    const qnn::Chip chip = options_.chip.is_given() ? resolve(options_.chip) : qnn::find_chip(kTypicalChip);
    return quantizer_->search(checker, check, {chip, plan_.spare_db, plan_.target->latency_ms, plan_.wants_frontier});
  };
  pipeline::Quantized quantized = quantize();
  QuantizeResult result = save(quantized);
  if (!cached && quantized.recipe.repairs.empty()) cache.store(key(), map_file(staged_));
  quantized.program = {};
  return {std::move(result), std::move(quantized)};
}

QuantizeResult QuantizeStep::run_on_host(const std::function<pipeline::Checker()>& make_checker,
                                         const std::optional<Digest>& check_digest) {
  const std::optional<Digest> check_key = check_digest ? std::optional(key().add(check_digest->text())) : std::nullopt;
  if (std::optional<QuantizeResult> restored = check_key ? restore(*check_key) : std::nullopt) return *restored;

  std::vector<std::string> warnings;
  Context recording = context();
  recording.on_warning = [&, outer = context().on_warning](const std::string& text) {
    warnings.push_back(text);
    if (outer) outer(text);
  };
  const ContextScope scope(recording);
  const pipeline::Checker checker = make_checker();
  auto [result, model] = run(checker, [&](const aten::Model& quantized, const auto& repairs) {
    const search::Results on_host = checker.run_on_host(pipeline::with_repairs(quantized.graph, repairs));
    return pipeline::Built{checker.check("quantized", on_host, nullptr)};
  });
  const pipeline::Built& built = model.built;
  const analysis::Report& report = result.report.emplace(built.checked.report);
  if (check_key)
    store_check(memo_.cache, *check_key, {report.comparisons, *report.verdict, built.checked.is_ruined, warnings});
  return result;
}

Digest QuantizeStep::key() const {
  return Digest("quantized model").add(memo_.source.text(), digest_of(quantizer_->recipe()).text());
}

std::optional<QuantizeResult> QuantizeStep::restore(const Digest& check_key) {
  const std::optional<CachedCheck> check = find_check(memo_.cache, check_key);
  const std::optional<Bytes> file = check ? memo_.cache.find<Bytes>(key()) : std::nullopt;
  if (!file) return std::nullopt;
  std::ranges::for_each(check->warnings, warn);
  QuantizeResult result =
      save({formats::read_pt2({names_.quantized(), *file}), plan_.recipe, {{.is_ruined = check->is_ruined}}});
  result.report = {.comparisons = check->comparisons, .verdict = check->verdict};
  return result;
}

QuantizeResult QuantizeStep::save(const pipeline::Quantized& quantized) {
  provenance_.is_ruined = quantized.built.checked.is_ruined;
  write_model(staged_, quantized.program, provenance_);
  QuantizeResult result = {folder_.path(names_.quantized()), file_size(staged_), "as given"};
  if (is_as_given_) return result;

  result.scheme = quantized.search ? "auto" : quantized.recipe.options.scheme.name;
  result.sample_count = sample_count_;
  if (!quantized.search && quantized.recipe.options.scheme.has_narrow_weights())
    result.layers_by_bits = count_layers_by_bits(passes::simplify(aten::import_program(quantized.program).graph));
  if (quantized.search || quantized.recipe.repairs != plan_.recipe.repairs)
    result.recipe = save_recipe(quantized.recipe, names_.recipe(options_), result.quantized, folder_);
  if (quantized.search) result.search = describe_search(quantized, *plan_.target, result.recipe);
  return result;
}

}  // namespace hexcast::api
