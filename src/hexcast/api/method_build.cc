#include "hexcast/api/method_build.h"

#include "hexcast/api/frontier.h"
#include "hexcast/api/image_inputs.h"
#include "hexcast/api/layers.h"
#include "hexcast/api/timing.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/pipeline/trade_off.h"

namespace hexcast::api {
namespace {

BuildOptions completed(BuildOptions options, const Provenance& remembered) {
  options.chip = remembered.chip_unless(options.chip);
  options.preprocessing = remembered.fill_in(options.preprocessing);
  options.shapes = onnx_shapes_from_samples(options.model, options.shapes, options.input_list, options.preprocessing);
  return options;
}

QuantizeOptions quantize_options_of(const BuildOptions& options) {
  return {.model = options.model,
          .input_list = options.input_list,
          .output_folder = options.output_folder,
          .settings = options.quantization,
          .chip = options.chip,
          .shapes = options.shapes,
          .eval_list = options.eval_list,
          .preprocessing = options.preprocessing,
          .scoring = options.scoring};
}

CompileOptions compile_options_of(const BuildOptions& options) {
  return {.model = options.model,
          .output_folder = options.output_folder,
          .chip = options.chip,
          .settings = options.compilation,
          .shapes = options.shapes,
          .qnn = options.qnn,
          .preprocessing = options.preprocessing,
          .emulated_samples = options.emulated_samples,
          .device = options.device};
}

}  // namespace

MethodBuild::MethodBuild(const BuildOptions& given, std::string method, FileNames names)
    : remembered_(read_provenance(given.model)),
      given_steps_(given.preprocessing),
      options_(completed(given, remembered_)),
      method_(std::move(method)),
      names_(std::move(names)),
      quantization_(quantize_options_of(options_)),
      compilation_(compile_options_of(options_)),
      plan_(make_plan(quantization_, "auto")),
      target_{resolve(compilation_)} {
  plan_.recipe.options.allows_cpu = options_.compilation.allow_fallback;
  plan_.wants_frontier = options_.frontier;
  if (!plan_.target) refuse_changed(options_, "frontier", "without " + spelled("config", "auto"));
}

void MethodBuild::open(OutputFolder& folder, device::Device* device, const ir::Graph* made) {
  folder_ = &folder;
  device_ = device;
  is_of_bundle_ = made != nullptr;
  target_.run = runner_on(options_.qnn, device);
  if (made != nullptr) {
    model_ = pipeline::rewrite_model(aten::plain_model(*made));
  } else {
    model_ = plan_.quantizes() ? load_for_calibration(options_.model, options_.shapes)
                               : load_for_npu(options_.model, options_.shapes);
  }
  const ir::Graph& graph = model_.rewritten.graph;
  require_encodings_for_ports(options_.compilation, plan_.quantizes() || graph.is_quantized());
  with_context(options_.model.string(), [&] {
    target_.options.images = image_inputs(model_.rewritten, compilation_);
    if (plan_.quantizes()) compiler::require_runnable(check_for_chip(graph, target_.options), target_.options);
  });
  calibrates_ = plan_.quantizes() && !graph.is_quantized();
  if (plan_.quantizes() && !calibrates_) {
    refuse_changed(options_, "target_latency frontier", "on a model that keeps its own encodings");
    keep_as_given(quantization_, plan_);
  }
  open_samples();
}

void MethodBuild::open_samples() {
  std::optional<int64_t>& hold_out = plan_.settings().hold_out;
  SampleLists& lists = lists_.emplace(model_.rewritten.graph, quantization_, calibrates_ ? hold_out.value_or(0) : 0);
  // A fixed scheme is judged on fresh samples too, if calibration can spare them.
  constexpr size_t kEnoughToSpare = 16;
  if (calibrates_ && !hold_out && options_.eval_list.empty() && lists.input_list.size() >= kEnoughToSpare) {
    hold_out = kHoldOut;
    lists.hold_out(kHoldOut);
  }
  if (!calibrates_) lists.dataset.calibration.clear();
  if (!options_.compilation.input_uint8) require_photos_for(given_steps_, {&lists.input_list, &lists.measured_list});
  folder_->protect(lists.files());
}

int64_t MethodBuild::input_size() const {
  int64_t size = 0;
  for (const formats::InputSpec& input : input_specs(model_.rewritten.graph)) size += element_count(input.shape);
  return size;
}

void MethodBuild::start_search_from(const MethodBuild& other) {
  if (!plan_.target) return;
  const std::vector<ir::Value>& values = model_.rewritten.graph.values;
  const auto is_absent = [&](const std::string& name) {
    return std::ranges::count(values, name, &ir::Value::name) == 0;
  };
  // The search puts its rules before the user's.
  const std::vector<quant::Rule>& rules = other.final_recipe_.rules;
  std::vector<quant::Rule> found(rules.begin(),
                                 rules.end() - std::min(std::ssize(rules), std::ssize(plan_.recipe.rules)));
  for (quant::Rule& rule : found) std::erase_if(rule.tensors, is_absent);
  std::erase_if(found, [](const quant::Rule& rule) { return rule.tensors.empty(); });
  plan_.recipe.rules.insert(plan_.recipe.rules.begin(), found.begin(), found.end());
  plan_.recipe.options.scheme = other.final_recipe_.options.scheme;
}

void MethodBuild::run(quant::SharedWeights* shared) {
  std::optional<QuantizeStep> quantizer;
  if (plan_.quantizes()) quantizer.emplace(model_, quantization_, plan_, *lists_, *folder_, names_, shared);
  const pipeline::Effort effort = {.measures_all = true,
                                   .compiled_count = options_.emulated_samples,
                                   .is_on_device = device_ != nullptr,
                                   .has_samples_of_task = is_of_bundle_};
  const pipeline::Checker& checker =
      checker_.emplace(make_checker(model_, *lists_, quantization_, plan_, effort, device_));
  if (!quantizer) built_ = compile_and_check(model_.rewritten, "fp16", plan_.recipe.repairs, checker);
  model_ = {};
  if (quantizer) {
    compilation_.model = folder_->path(names_.quantized());
    auto [result, quantized] = quantizer->run(checker, [&](const aten::Model& written, const auto& repairs) {
      return compile_and_check(written, "quantized", repairs, checker);
    });
    result_.quantized = std::move(result);
    built_ = std::move(quantized.built);
    final_recipe_ = std::move(quantized.recipe);
    if (quantized.search) effects_ = std::move(quantized.search->effects);
    if (options_.frontier)
      save_frontier(quantized.frontier, target_.options, provenance(), names_, compiled_from().file(), *folder_,
                    result_);
  }
  result_.is_measured_on_calibration = calibrates_ && lists_->dataset.calibration == lists_->dataset.measured;
  if (device_ == nullptr) checker_.reset();
}

void MethodBuild::check_in(const pte::Program& linked) {
  const search::Judge& judge = checker_->judge();
  pipeline::Compiled& compiled = *built_.compiled;
  const quant::Samples samples = judge.samples_at(judge.positions_where(&search::TestSample::is_compiled));
  try {
    compiled.outputs = runner_on(options_.qnn, device_, method_)(linked, samples);
  } catch (const Error& error) {
    compiled.problems.push_back(format("the file that holds all methods did not run: {}", error.what()));
  }
  built_.checked =
      checker_->check(is_quantized() ? "quantized" : "fp16", checker_->run_on_host(compiled.model.graph), &compiled);
  if (plan_.target && plan_.target->latency_ms)
    require_latency(compiled, *plan_.target->latency_ms, *built_.checked.report.verdict);
  if (is_quantized() && result_.quantized->search)
    result_.quantized->search->is_met = built_.checked.report.verdict->has_passed();
}

pipeline::Built MethodBuild::compile_and_check(const aten::Model& model, const std::string& host_form,
                                               const std::vector<quant::Repair>& repairs,
                                               const pipeline::Checker& checker) {
  target_.repairs = repairs;
  return with_context(options_.model.string(), [&] {
    return pipeline::compile_and_check(model.as_method(method_), host_form, target_, checker);
  });
}

BuildResult MethodBuild::finish(CompileResult file, const std::string& report_prefix,
                                const std::vector<std::string>& not_checked) {
  analysis::Report& report = built_.checked.report;
  analysis::Verdict& verdict = *report.verdict;
  if (remembered_.is_ruined) verdict.problems.emplace_back(kWasRuined);
  std::ranges::copy(not_checked, std::back_inserter(verdict.not_checked));
  const FileNames compiled_names = is_quantized() ? FileNames(names_.quantized()) : names_;
  save_method(compiled(), compiled_names, compilation_.model.path.filename().string(), *folder_, file, verdict);
  result_.compiled = file;
  if (is_quantized()) result_.recipe = result_.quantized->recipe;
  if (!is_quantized() && compiled().repairs != plan_.recipe.repairs) {
    plan_.recipe.repairs = compiled().repairs;
    result_.recipe = save_recipe(plan_.recipe, names_.recipe(quantization_), file.pte, *folder_);
  }
  LayerSources sources = {.float_model = options_.model, .qnn = options_.qnn};
  if (options_.per_layer && !compiled().outputs.empty()) sources.program = compiled().program;
  const compiler::CompiledMethod method = compiled().module.methods.at(0);
  built_.compiled.reset();

  report.files = {{"float", options_.model.string()}, {"compiled", file.pte.string()}};
  if (is_quantized()) {
    report.files.emplace(report.files.begin() + 1, "quantized", compilation_.model.string());
    sources.quantized = folder_->staging() / names_.quantized();
  }
  // A bundle is handed on with its reports, so those name files without their folders.
  for (auto& [form, name] : report.files) {
    if (is_of_bundle_ && (form != "float" || Path(name).is_absolute())) name = Path(name).filename().string();
  }
  report.input_list = measured_list_of(quantization_).string();
  if (options_.per_layer) add_layers(sources, lists_->dataset.samples, lists_->dataset.measured, report);
  report.timing = timing_of(method, report.layers.empty() ? effects_ : report.layers);
  report.has_16x16 = target_.options.chip.has_16x16();
  report.has_fp16 = target_.options.chip.has_fp16;
  result_.compared = save_report(report, {compilation_.model.file(), file.pte}, *folder_, report_prefix);
  return result_;
}

}  // namespace hexcast::api
