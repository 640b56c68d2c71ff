#include "hexcast/api/layers.h"
#include "hexcast/api/pictures.h"
#include "hexcast/api/quantizer.h"

namespace hexcast {
namespace {

QuantizeOptions quantize_options(const BuildOptions& options) {
  return {options.model,  options.input_list, options.output_folder, options.quantization, options.chip,
          options.shapes, options.eval_list,  options.preprocessing, options.scoring};
}

CompileOptions compile_options(const BuildOptions& options) {
  return {options.model,         options.output_folder,    options.chip,
          options.compilation,   options.shapes,           options.qnn,
          options.preprocessing, options.emulated_samples, options.device};
}

class Build {
 public:
  /// `given_steps` are those of the command's own flags.
  Build(const BuildOptions& options, Preprocessing given_steps, bool is_ruined)
      : options_(options),
        given_steps_(std::move(given_steps)),
        is_ruined_(is_ruined),
        quantization_(quantize_options(options)),
        compilation_(compile_options(options)),
        plan_(api::make_plan(quantization_, "auto")),
        target_{api::resolve(compilation_)},
        device_(api::connect_for(compilation_)),
        names_(options.model),
        folder_(options.output_folder, names_.of_build(quantization_), api::inputs_of(quantization_)) {
    plan_.recipe.options.allows_cpu = options.compilation.allow_fallback;
    target_.run = api::runner_on(options.qnn, device_.get());
  }

  BuildResult run() {
    pipeline::Model model = load();
    const bool calibrates = plan_.quantizes() && !model.rewritten.graph.is_quantized();
    if (plan_.quantizes() && !calibrates) api::keep_as_given(quantization_, plan_);
    const api::SampleLists lists = open_samples(model.rewritten.graph, calibrates);
    std::optional<api::Quantizer> quantizer;
    if (plan_.quantizes()) quantizer.emplace(model, quantization_, plan_, lists, folder_);
    const pipeline::Effort effort = {true, options_.emulated_samples, device_ != nullptr};
    const pipeline::Checker checker = make_checker(model, lists, quantization_, plan_, effort, device_.get());

    BuildResult result;
    pipeline::Built built;
    if (quantizer) {
      model = {};
      compilation_.model = folder_.path(names_.quantized());
      std::tie(result.quantized, built) = quantizer->run(checker, [&](const aten::Model& written, const auto& repairs) {
        return compile_and_check(written, "quantized", repairs, checker);
      });
      quantizer.reset();
    } else {
      built = compile_and_check(model.rewritten, "fp16", plan_.recipe.repairs, checker);
    }
    result.is_measured_on_calibration = calibrates && lists.dataset.calibration == lists.dataset.measured;
    save(std::move(built), lists, result);
    return result;
  }

 private:
  /// Finds whatever stands in the way before the time for calibration is spent.
  pipeline::Model load() {
    pipeline::Model model = plan_.quantizes() ? api::load_for_calibration(options_.model, options_.shapes)
                                              : api::load_for_npu(options_.model, options_.shapes);
    with_context(options_.model.string(), [&] {
      target_.options.pictures = api::picture_inputs(model.rewritten, compilation_);
      if (plan_.quantizes())
        compiler::require_runnable(api::check_for_chip(model.rewritten.graph, target_.options), target_.options);
    });
    return model;
  }

  api::SampleLists open_samples(const ir::Graph& graph, bool calibrates) {
    api::SampleLists lists(graph, quantization_, calibrates ? plan_.recipe.hold_out.value_or(0) : 0);
    // A fixed scheme is judged on fresh samples too, if calibration can spare them.
    constexpr size_t kEnoughToSpare = 16;
    if (calibrates && !plan_.recipe.hold_out && options_.eval_list.empty() &&
        lists.input_list.size() >= kEnoughToSpare) {
      plan_.recipe.hold_out = api::kHoldOut;
      lists.hold_out(api::kHoldOut);
    }
    if (!calibrates) lists.dataset.calibration.clear();
    if (!options_.compilation.input_uint8)
      api::require_photos_for(given_steps_, {&lists.input_list, &lists.measured_list});
    folder_.protect(lists.files());
    return lists;
  }

  pipeline::Built compile_and_check(const aten::Model& model, const std::string& host_form,
                                    const std::vector<quant::Repair>& repairs, const pipeline::Checker& checker) {
    target_.title = compilation_.model.filename().string();
    target_.repairs = repairs;
    return with_context(options_.model.string(),
                        [&] { return pipeline::compile_and_check(model, host_form, target_, checker); });
  }

  void save(pipeline::Built built, const api::SampleLists& lists, BuildResult& result) {
    analysis::Report& report = built.checked.report;
    if (is_ruined_) report.verdict->problems.emplace_back(api::kWasRuined);
    result.compiled = api::save_compiled(*built.compiled, compilation_, api::provenance_for(quantization_, lists),
                                         folder_, *report.verdict);
    if (result.quantized) result.recipe = result.quantized->recipe;
    if (!result.quantized && built.compiled->repairs != plan_.recipe.repairs) {
      plan_.recipe.repairs = built.compiled->repairs;
      result.recipe = api::save_recipe(plan_.recipe, quantization_, result.compiled.pte, folder_);
    }
    const bool has_run = !built.compiled->outputs.empty();
    built.compiled.reset();

    report.files = {{"float", options_.model.string()}, {"compiled", result.compiled.pte.string()}};
    if (result.quantized) report.files.emplace(report.files.begin() + 1, "quantized", compilation_.model.string());
    report.input_list = api::measured_list_of(quantization_).string();
    if (options_.per_layer) {
      const auto staged = [&](const Path& file) { return folder_.staging() / file.filename(); };
      const CompareOptions forms = {.float_model = options_.model,
                                    .quantized = result.quantized ? staged(compilation_.model) : Path(),
                                    .compiled = has_run ? staged(result.compiled.pte) : Path(),
                                    .qnn = options_.qnn};
      api::add_layers(forms, lists.dataset.samples.picked(lists.dataset.measured), report);
    }
    report.has_16x16 = target_.options.chip.has_16x16();
    report.has_fp16 = target_.options.chip.has_fp16;
    result.compared = api::save_report(report, {compilation_.model, result.compiled.pte}, folder_);
    folder_.commit();
  }

  const BuildOptions& options_;
  Preprocessing given_steps_;
  /// Whether the model is a quantized one that was below the floor when it was made.
  bool is_ruined_;
  QuantizeOptions quantization_;
  CompileOptions compilation_;
  api::Plan plan_;
  pipeline::Target target_;
  std::unique_ptr<device::Device> device_;
  api::FileNames names_;
  OutputFolder folder_;
};

}  // namespace

BuildResult build(const BuildOptions& given) {
  const api::Provenance provenance = api::read_provenance(given.model);
  BuildOptions options = given;
  options.chip = provenance.chip_unless(given.chip);
  options.preprocessing = provenance.fill_in(given.preprocessing);
  return Build(options, given.preprocessing, provenance.is_ruined).run();
}

}  // namespace hexcast
