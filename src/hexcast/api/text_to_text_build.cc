#include "hexcast/api/llm_plan.h"
#include "hexcast/api/module_build.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/api/text_to_text.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/tasks/t5/t5_graphs.h"
#include "hexcast/tasks/t5/t5_samples.h"

namespace hexcast::api {
namespace {

/// The errors of the encoder and of the cached steps add to a step's own, so each method needs more than usual.
constexpr double kTextToTextTargetDb = 36;

BuildOptions methods_options_of(const LlmBuildOptions& options) {
  refuse_changed(options,
                 "lora tokenizer_model recipe kv_bits calibration_tokens calibration_images model_mode prefill_ar_len "
                 "shorter_contexts no_weight_sharing num_sharding target_perplexity_rise target_size",
                 "for a model with an encoder");
  const std::string scheme = options.scheme.empty() && !options.target_sqnr_db ? "16a8w" : options.scheme;
  BuildOptions build = build_options_of({options.output_folder, options.chip, scheme, options.target_sqnr_db,
                                         options.use_cache, options.emulated_samples, options.qnn},
                                        kTextToTextTargetDb);
  build.compilation.shared_buffer = options.shared_buffer;
  build.compilation.performance_mode = options.performance_mode;
  return build;
}

tasks::EncoderDecoderSamples samples_for(const tasks::T5Checkpoint& model, int64_t context,
                                         const generate::Language& language, const std::vector<std::string>& prompts) {
  drivers::TextToText floats = float_text_to_text(model, context);
  return tasks::t5_samples(floats, language, prompts);
}

}  // namespace

LlmBuildResult build_text_to_text(const LlmBuildOptions& options, const llm::Checkpoint& checkpoint) {
  BuildOptions build = methods_options_of(options);
  check_bundle_options(build, drivers::kTextToTextDescription);
  const std::vector<std::string> prompts =
      options.calibration.empty() ? tasks::own_prompts() : tasks::read_prompts(options.calibration);
  const generate::Language language = checkpoint.read_language();
  tasks::T5Checkpoint model = tasks::read_t5(checkpoint);
  // The reference is the checkpoint as it is. Its graphs also check the tensors, which the rotation takes for granted.
  drivers::TextToText reference = float_text_to_text(model, options.context);
  model = prepared_for_quantization(std::move(model));

  TaskModule task = {.name = options.source.model,
                     .hash = format("{} {}", model.hash, options.context),
                     .inputs = {model.folder, options.calibration},
                     .graphs = {{drivers::kEncoderMethod, t5_encoder(model, options.context)},
                                {drivers::kDecoderMethod, t5_decoder(model, options.context)}}};
  const tasks::EncoderDecoderSamples samples = samples_for(model, options.context, language, prompts);
  add_encoder_and_decoder(samples, "prompts", build);
  task.check = [&](const Path& folder, analysis::Report& report) {
    check_whole_answers(reference.model(), samples.held_out, has_default_precision(options), folder, report);
  };
  for (const auto& file : language_files(language)) task.files.emplace_back(file);
  const Json description = {
      {"format_version", drivers::kTextToTextVersion},
      {"context", options.context},
      {"float", record_checkpoint(options.source.model, model.folder, model.hash, build.output_folder)}};
  task.files.emplace_back(drivers::kTextToTextDescription, json_text(description));

  const BuildResult built = build_module(build, &task);
  return {.bundle = build.output_folder,
          .pte = built.compiled.pte,
          .size = built.compiled.size,
          .context = options.context,
          .chip = built.compiled.chip,
          .oldest_runtime = built.compiled.oldest_runtime,
          .report = built.compared->report,
          .contexts = {options.context},
          .encoder_and_decoder = built};
}

}  // namespace hexcast::api
