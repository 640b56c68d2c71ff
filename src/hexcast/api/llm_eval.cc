#include "hexcast/api/common.h"
#include "hexcast/api/device_decoder.h"
#include "hexcast/api/photos.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/text_to_text.h"
#include "hexcast/api/vision_build.h"
#include "hexcast/tasks/vision/image_answers.h"

namespace hexcast {
namespace {

std::vector<std::string> evaluation_names(const LlmEvalOptions& options) {
  return options.methods.empty() ? split(options.text.empty() ? "sqnr" : "sqnr perplexity", ' ') : options.methods;
}

/// Before any time goes into a build.
std::vector<llm::Evaluation> evaluations_of(const LlmEvalOptions& options) {
  const std::vector<std::string> names = evaluation_names(options);
  if (std::ranges::count(names, "perplexity") > 0 && options.text.empty())
    throw UsageError("perplexity needs " + spelled("text"));
  if (!options.text.empty()) map_file(options.text);
  std::vector<llm::Evaluation> evaluations;
  for (const std::string& name : names) {
    const llm::Evaluation evaluation = llm::find_evaluation(name);
    if (std::ranges::count(evaluations, evaluation) == 0) evaluations.push_back(evaluation);
  }
  return evaluations;
}

std::string describe_compiled_run(const api::LanguageModel& model) {
  if (const device::Device* device = model.device()) {
    return device->uses_executorch() ? "qnn_llama_runner ran the .pte itself, and all positions through kv_forward."
                                     : "hexcast-run ran the .pte itself.";
  }
  return model.needs_twin(true) ? "The emulator ran a twin of the .pte, with both methods and without shared weights."
                                : "The emulator ran the .pte itself.";
}

/// A report is stale once one of them changes.
std::vector<Path> files_of(const api::LanguageModel& model) {
  if (!model.bundle()) return {model.pte()};
  std::vector<Path> files;
  for (const std::string& name : llm::kBundleFiles) files.push_back(model.bundle()->folder / name);
  return files;
}

void compare_answers(api::LanguageModel& model, const llm::Subject& subject, const std::vector<Path>& photos,
                     analysis::Report& report) {
  tasks::ImageAnswers answers(subject.config, subject.floats, model.float_vision_encoder(), subject.quantized,
                              api::read_quantized_vision_encoder(model.bundle()->folder));
  constexpr int64_t kMostTokens = 64;
  const auto image_at = [&](size_t i) {
    return subject.language.images->prepare(api::read_photo(photos[i]), static_cast<int64_t>(i));
  };
  answers.ask_about(photos.size(), image_at, subject.language, kMostTokens);
  answers.report("image", report);
}

}  // namespace

LlmEvalResult llm_eval(const LlmEvalOptions& options) {
  std::vector<llm::Evaluation> evaluations = evaluations_of(options);
  const std::vector<Path> photos = api::photos_of(options.images);
  api::LanguageModel model(options.model, true, options.float_model);
  if (!photos.empty() && !(model.bundle() && model.config().has_images))
    throw UsageError(format("{} needs the bundle of a model with images", spelled("image")));
  if (model.has_encoder())
    return {model.built(), api::evaluate_text_to_text(model, options, evaluation_names(options))};
  const std::optional<llm::Bundle>& bundle = model.bundle();
  if (options.methods.empty() && bundle) evaluations.push_back(llm::find_evaluation("answers"));
  device::Device* device = model.device();
  if (!bundle && !options.emulate && device == nullptr)
    throw UsageError("a .pte without its bundle can be measured only on the emulator or a device");

  const std::vector<Path> measured = files_of(model);
  const Path usual_folder = bundle ? bundle->folder : options.model.build.output_folder;
  OutputFolder folder(options.report_folder.empty() ? usual_folder : options.report_folder,
                      {.names = api::kReportNames}, measured);
  folder.protect({options.text});

  // The report lies in the bundle, which is handed on, so it names files without their folders.
  analysis::Report report = {{{"float", model.float_name()}}, options.text.filename().string(), {}};
  if (bundle) report.files.emplace_back("quantized", bundle->quantized().filename().string());
  llm::Subject subject = {.config = model.config(),
                          .language = model.language(),
                          .floats = model.floats(),
                          .quantized = model.quantized(),
                          .probe_blocks = [&](const generate::Tokens& tokens) { return model.probe_blocks(tokens); },
                          .prefill_tokens = model.prefill_tokens(),
                          .prompt = options.prompt,
                          .text_file = options.text};
  std::optional<api::DeviceDecoder> on_device;
  if (device != nullptr) {
    on_device.emplace(*device, model.pte(), subject.language, options.model.build.qnn);
    subject.compiled_on = device->place();
  }
  const auto run_compiled = [&](const generate::Tokens& prompt, const generate::Tokens& further) {
    report.files.emplace_back("compiled", model.pte().filename().string());
    report.notes.push_back(describe_compiled_run(model));
    if (on_device) return on_device->logits_of(prompt, further);
    generate::Decoder decoder = model.compiled(true, std::ssize(prompt) + std::ssize(further));
    return logits_of(decoder, prompt, further);
  };
  if (options.emulate || on_device) subject.compiled = run_compiled;
  for (const llm::Evaluation evaluation : evaluations) evaluation(subject, report);
  if (!photos.empty()) compare_answers(model, subject, photos, report);
  for (const llm::OwnEvaluation& evaluation : options.evaluations) evaluate_own(evaluation, subject, report);

  const CompareResult compared = api::save_report(report, measured, folder);
  folder.commit();
  return {model.built(), compared};
}

}  // namespace hexcast
