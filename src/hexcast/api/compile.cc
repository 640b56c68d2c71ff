#include "hexcast/api/pictures.h"

namespace hexcast {
namespace {

std::optional<CostEstimate> estimate_if_any(const std::optional<qnn::Costs>& costs) {
  return costs ? std::optional(api::estimate_of(*costs)) : std::nullopt;
}

CompileResult save(const compiler::Compilation& compilation, const CompileOptions& options) {
  const std::string stem = options.model.stem().string();
  CompileResult result = {.pte = options.output_folder / (stem + ".pte"),
                          .svg = options.output_folder / (stem + ".svg"),
                          .chip = api::resolve(options.chip).describe(),
                          .oldest_runtime = compilation.sdk_version,
                          .node_count = compilation.verdict.node_count,
                          .delegate_count = compilation.delegate_count,
                          .on_cpu = compilation.verdict.on_cpu,
                          .in_fp16 = compilation.verdict.in_fp16,
                          .estimate = estimate_if_any(compilation.costs)};
  for (const compiler::Trial& trial : compilation.trials)
    result.trials.push_back({trial.form, estimate_if_any(trial.costs), trial.is_kept});
  pte::write_pte(result.pte, compilation.program);
  write_file(result.svg, compilation.svg);
  result.size = file_size(result.pte);
  return result;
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

CompileResult compile(const CompileOptions& options) {
  compiler::Options settings = api::resolve(options);
  const std::string name = options.model.string();
  const std::string title = options.model.filename().string();
  if (options.model.extension() == ".bin") {
    if (options.settings.input_uint8 || options.settings.input_channels_last)
      throw UsageError("the inputs of a ready context binary cannot be changed");
    if (options.settings.tune) throw UsageError("a ready context binary cannot be tuned");
    const Bytes binary = map_file(options.model);
    return save(with_context(name, [&] { return compiler::wrap_binary(binary, title, settings); }), options);
  }
  const aten::Model model = api::load_for_npu(options.model, options.shapes);
  settings.pictures = with_context(name, [&] { return api::picture_inputs(model, options); });
  CompileResult result = save(with_context(name, [&] { return compiler::compile(model, title, settings); }), options);
  result.buffer_count = model.graph.initial_state.size();
  return result;
}

}  // namespace hexcast
