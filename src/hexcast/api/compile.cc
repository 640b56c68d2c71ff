#include "hexcast/api/checks.h"
#include "hexcast/api/idle_flags.h"
#include "hexcast/api/pictures.h"
#include "hexcast/api/saving.h"
#include "hexcast/formats/torch/pt2_extras.h"

namespace hexcast {
namespace {

pipeline::Built wrap_binary(const CompileOptions& options, const compiler::Options& settings) {
  if (options.settings.input_uint8 || options.settings.input_channels_last)
    throw UsageError("the inputs of a ready context binary cannot be changed");
  if (options.settings.tune) throw UsageError("a ready context binary cannot be tuned");
  if (options.emulated_samples.value_or(0) > 0 || options.device.is_given())
    throw UsageError("a ready context binary has no graph to be checked against, so --emulate and -s have no effect");
  const Bytes binary = map_file(options.model);
  pipeline::Compiled compiled = {with_context(options.model.string(), [&] {
    return compiler::wrap_binary(binary, options.model.filename().string(), settings);
  })};
  analysis::Verdict verdict;
  add_findings(compiled, verdict);
  return {{{.verdict = std::move(verdict)}}, std::move(compiled)};
}

pipeline::Built compile_model(const CompileOptions& options, const compiler::Options& settings) {
  if (options.emulated_samples.value_or(0) > 1)
    throw UsageError("compile has no samples, so --emulate takes only 0 or 1; `hexcast build` checks on samples");
  const std::unique_ptr<device::Device> device = api::connect_for(options);
  const pipeline::Model model = api::load_for_npu(options.model, options.shapes);
  pipeline::Target target = {settings, options.model.filename().string()};
  if (options.emulated_samples != 0) target.run = api::runner_on(options.qnn, device.get());
  return with_context(options.model.string(), [&] {
    target.options.pictures = api::picture_inputs(model.rewritten, options);
    const Tensors example = target.run ? formats::read_pt2_example(options.model) : Tensors();
    return compile_and_check(model, example, target, api::place_of(device.get()));
  });
}

}  // namespace

compiler::Options api::resolve(const CompileOptions& options) {
  const CompileSettings& settings = options.settings;
  return {.chip = resolve(options.chip),
          .qnn = resolve(options.qnn),
          .allow_fallback = settings.allow_fallback,
          .shared_buffer = settings.shared_buffer,
          .cache = cache_if(settings.use_cache),
          .tune = settings.tune};
}

CompileResult compile(const CompileOptions& given) {
  if (!given.settings.input_uint8)
    api::refuse_given(api::photo_flags(given.preprocessing), "here without --input_uint8");
  api::Provenance provenance = api::read_provenance(given.model);
  CompileOptions options = given;
  options.chip = provenance.chip = provenance.chip_unless(given.chip);
  options.preprocessing = provenance.fill_in(given.preprocessing);
  if (api::is_given(options.preprocessing)) provenance.preprocessing = options.preprocessing;
  const compiler::Options settings = api::resolve(options);
  OutputFolder folder(options.output_folder, api::FileNames(options.model).of_compile(), {options.model});
  pipeline::Built built =
      options.model.extension() == ".bin" ? wrap_binary(options, settings) : compile_model(options, settings);
  analysis::Report& report = built.checked.report;
  if (provenance.is_ruined) report.verdict->problems.emplace_back(api::kWasRuined);
  CompileResult result = api::save_compiled(*built.compiled, options, provenance, folder, *report.verdict);
  report.files = {{"compiled", result.pte.string()}};
  result.report = std::move(report);
  folder.commit();
  return result;
}

}  // namespace hexcast
