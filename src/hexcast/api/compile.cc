#include "hexcast/api/checks.h"
#include "hexcast/api/image_inputs.h"
#include "hexcast/api/other_formats.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/emit/boxes.h"
#include "hexcast/emit/pte.h"
#include "hexcast/formats/torch/pt2_extras.h"

namespace hexcast {
namespace {

/// The steps of `compile`, for a model and for a ready context binary.
struct CompileRun {
  const CompileOptions& options;
  const compiler::Options& settings;
  const api::Provenance& provenance;
  OutputFolder& folder;
  api::FileNames names = api::FileNames(options.model);

  CompileResult save_wrapped(const Bytes& binary, const qnn::BinaryInfo& info) const {
    const std::vector<Path> sources = {options.model.file()};
    if (settings.settings.format == "onnx") return save_wrapped_in_onnx(binary, info, settings, names, sources, folder);
    const std::string name = names.compiled("pte");
    return {.pte = folder.path(name),
            .size = save_program(emit::wrap_binary(binary, info, settings), provenance, name, sources, folder),
            .chip = settings.chip.describe()};
  }

  CompileResult wrap_binary() const {
    api::refuse_changed(options.settings, "input_uint8 input_channels_last quantized_io num_sharding tune",
                        "on a ready context binary, which cannot be changed");
    if (options.emulated_samples.value_or(0) > 0 || options.device.is_given())
      api::refuse_changed(options, "device emulate",
                          "on a ready context binary, which has no graph to be checked against");
    const Bytes binary = bytes_of(options.model);
    qnn::BinaryInfo info;
    CompileResult result = with_context(options.model.string(), [&] {
      info = qnn::describe_on_host(settings.qnn, binary);
      return save_wrapped(binary, info);
    });
    result.svg = folder.path(names.svg());
    result.oldest_runtime = info.sdk_version;
    result.delegate_count = 1;
    const std::string heading = format("{} for {}", options.model.path.filename().string(), result.chip);
    write_file(folder.stage(names.svg(), {result.pte}), emit::draw(heading, emit::boxes_of(info.graphs[0])));
    result.report.emplace().verdict = {
        .not_checked = {analysis::kFileNotChecked}, .size = result.size, .chip = result.chip};
    return result;
  }

  CompileResult compile_model() const {
    if (options.emulated_samples.value_or(0) > 1)
      throw UsageError(format("compile has no samples, so {} takes only 0 or 1; `hexcast build` checks on samples",
                              spelled("emulate")));
    const std::unique_ptr<device::Device> device = api::connect_for(options);
    const pipeline::Model model = api::load_for_npu(options.model, options.shapes);
    api::require_encodings_for_ports(options.settings, model.rewritten.graph.is_quantized());
    pipeline::Target target = {settings};
    if (options.emulated_samples != 0) target.run = api::runner_on(options.qnn, device.get());
    pipeline::Built built = with_context(options.model.string(), [&] {
      target.options.images = api::image_inputs(model.rewritten, options);
      const Tensors example = target.run ? formats::read_pt2_example(options.model) : Tensors();
      return compile_and_check(model, example, target, api::place_of(device.get()));
    });
    CompileResult result = save_compiled(*built.compiled, settings, provenance, names, {options.model.file()}, folder);
    analysis::Report& report = result.report.emplace(std::move(built.checked.report));
    if (provenance.is_ruined) report.verdict->problems.emplace_back(api::kWasRuined);
    save_method(*built.compiled, names, options.model.path.filename().string(), folder, result, *report.verdict);
    return result;
  }
};

}  // namespace

compiler::Options api::resolve(const CompileOptions& options) {
  if (options.settings.format != "pte" && !options.device.is_given())
    refuse_changed(options.settings, "shared_buffer htp_performance_mode", "on this format, whose app chooses that");
  return {.chip = resolve(options.chip),
          .qnn = resolve(options.qnn),
          .runtime = emit::rules_for(options.settings.format),
          .settings = options.settings,
          .cache = cache_if(options.settings.use_cache),
          .asks_for_estimate = true};
}

CompileResult compile(const CompileOptions& given) {
  if (!given.settings.input_uint8)
    api::refuse_changed(given.preprocessing, Preprocessing::kGroup, "here without " + spelled("input_uint8"));
  api::Provenance provenance = api::read_provenance(given.model);
  CompileOptions options = given;
  options.chip = provenance.chip = provenance.chip_unless(given.chip);
  options.preprocessing = provenance.fill_in(given.preprocessing);
  if (api::is_given(options.preprocessing)) provenance.preprocessing = options.preprocessing;
  const compiler::Options settings = api::resolve(options);
  const bool is_binary = options.model.path.extension() == ".bin";
  if (is_binary && options.settings.format == "bin") fail("{}: is a context binary already", options.model.string());
  OutputFolder folder(options.output_folder, api::FileNames(options.model).of_compile(options.settings.format),
                      api::files_of(options.model));
  const CompileRun run = {options, settings, provenance, folder};
  CompileResult result = is_binary ? run.wrap_binary() : run.compile_model();
  result.report->files = {{"compiled", result.pte.string()}};
  folder.commit();
  return result;
}

}  // namespace hexcast
