#include "hexcast/api/task_bundle.h"

#include "hexcast/api/plan.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/aten/import.h"
#include "hexcast/drivers/text_encoder.h"
#include "hexcast/drivers/text_to_text.h"
#include "hexcast/drivers/whisper_rules.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/llm/float_source.h"

namespace hexcast::api {
namespace {

/// The file that marks each kind of bundle, and the command that runs it.
constexpr std::array<std::pair<const char*, const char*>, 4> kBundleKinds = {{{"bundle.json", "llm"},
                                                                              {drivers::kTextToTextDescription, "llm"},
                                                                              {drivers::kEmbedDescription, "embed"},
                                                                              {drivers::kSpeechDescription, "speech"}}};

}  // namespace

void refuse_bundle_of_other_command(const Path& folder, std::string_view command) {
  std::error_code ignored;
  for (const auto& [description, runner] : kBundleKinds) {
    if (runner != command && !folder.empty() && exists(folder / description, ignored))
      fail("{}: is a bundle for `hexcast {}`, and not for `hexcast {}`", folder.string(), runner, command);
  }
}

void require_folder_for_bundle(const Path& folder, std::string_view description) {
  const std::string remedy = format("give {} a folder of its own", spelled("output_folder"));
  if (llm::holds_a_model(folder)) {
    throw Error(
        format("{}: holds a model or an adapter, whose tokenizer files a bundle would replace", folder.string()),
        remedy);
  }
  std::error_code ignored;
  for (const auto& [other, runner] : kBundleKinds) {
    if (other != description && exists(folder / other, ignored))
      throw Error(format("{}: holds the bundle of another task, as its {} shows", folder.string(), other), remedy);
  }
}

BuildOptions build_options_of(const BundleOptions& options, std::optional<double> target_db, const Path& recipe) {
  if (options.scheme == "fp16")
    throw UsageError("a bundle is always quantized", format("{} has the size of fp16", spelled("config", "16a16w")));
  BuildOptions build = {.output_folder = options.output_folder,
                        .chip = options.chip,
                        .quantization = {.scheme = options.scheme,
                                         .refine = true,
                                         .recipe = recipe,
                                         .target = {options.target_sqnr_db},
                                         .use_cache = options.use_cache},
                        .compilation = {.use_cache = options.use_cache},
                        .emulated_samples = options.emulated_samples,
                        .qnn = options.qnn,
                        .device = options.device};
  const bool searches = options.scheme == "auto" || (options.scheme.empty() && recipe.empty());
  if (searches && !options.target_sqnr_db) build.quantization.target.sqnr_db = target_db;
  return build;
}

void add_encoder_and_decoder(const tasks::EncoderDecoderSamples& samples, const std::string& noun,
                             BuildOptions& build) {
  build.methods = {{.name = drivers::kEncoderMethod,
                    .input_list = {"the calibration " + noun, samples.encoder.calibration},
                    .eval_list = {"the held-out " + noun, samples.encoder.measured}},
                   {.name = drivers::kDecoderMethod,
                    .input_list = {"the calibration steps", samples.decoder.calibration},
                    .eval_list = {"the held-out steps", samples.decoder.measured}}};
  build.share_weights = false;
  // With float ports, each step of the decoder would convert both of its caches again.
  build.compilation.quantized_io = true;
}

void check_whole_answers(drivers::EncoderDecoder& floats, const std::vector<tasks::WholeAnswer>& answers,
                         bool is_strict, const Path& folder, analysis::Report& report) {
  drivers::EncoderDecoder quantized = open_quantized_methods(folder);
  const llm::Predictions predictions = compare_answers(floats, quantized, answers);
  predictions.report("answers", report);
  predictions.judge(is_strict, *report.verdict);
  report.notes.push_back(format("The answers' figures are of the float model's {}, on the host engine.",
                                count_of(answers.size(), "held-out answer")));
}

void check_bundle_options(const BuildOptions& options, std::string_view description) {
  resolve(options.chip);
  make_plan({.settings = options.quantization, .chip = options.chip}, "auto");
  refuse_unused_device_options(options.device, true);
  qnn::locate_libraries(options.qnn.libraries);
  require_folder_for_bundle(options.output_folder, description);
}

Json record_checkpoint(const std::string& model, const Path& checkpoint_folder, const std::string& hash,
                       const Path& bundle_folder) {
  Json record =
      llm::record_source({llm::looks_like_a_hub_name(model) ? model : checkpoint_folder.string()}, bundle_folder);
  record["hash"] = hash;
  return record;
}

NamedModel::NamedModel(const TaskModel& options, std::string_view description)
    : name_(options.name), description_(Path(options.name) / description) {
  refuse_unused_device_options(options.device, false);
  if (!options.place.empty() && options.device.is_given())
    throw UsageError(format("give {} or {}, not both", spelled("on"), spelled("device")));
  if (options.place != "emulator" && !options.device.is_given())
    refuse_changed(options, "qnn timeout verbose", "on the host engine");
  for (const auto& [kind, command] : kBundleKinds) {
    if (kind == description) refuse_bundle_of_other_command(name_, command);
  }
  if (options.place != "float" && !is_bundle()) {
    throw Error(format("{}: is not a bundle, as it has no {}", name_, description),
                format("`hexcast {} build` makes one, and `run` takes a checkpoint with {}",
                       description_.stem().string(), spelled("on", "float")));
  }
}

bool NamedModel::is_bundle() const {
  std::error_code ignored;
  return exists(description_, ignored);
}

std::string NamedModel::recorded_checkpoint() const {
  const Json json = read_json(description_);
  const std::vector<llm::Source> sources = with_json_context(
      description_.string(), [&] { return llm::recorded_sources(json.at("float"), llm::kBundleVersion, name_); });
  const auto found = std::ranges::find_if(sources, llm::is_present);
  if (found != sources.end()) return found->model;
  throw Error(format("the bundle's float model is no longer at {}", sources.back().model),
              format("name it with {} for `eval`, or with {} for `run`", spelled("float"), spelled("artifact")));
}

void NamedModel::require_same_checkpoint(const std::string& name, const std::string& hash) const {
  const Json json = read_json(description_);
  if (with_json_context(description_.string(), [&] { return json.at("float").at("hash") != hash; }))
    fail("{}: has other weights or settings than the model that the bundle was built from", name);
}

drivers::EncoderDecoder open_quantized_methods(const Path& bundle) {
  const auto graph_of = [&](const char* method) {
    return aten::import_program(formats::read_pt2(quantized_method(bundle, method))).graph;
  };
  return tasks::on_host(graph_of(drivers::kEncoderMethod), graph_of(drivers::kDecoderMethod));
}

Path quantized_method(const Path& bundle, const std::string& method) {
  Path file = bundle / FileNames(method).quantized();
  if (!exists(file))
    fail("{}: is missing, and the host engine needs it; copy the whole bundle, or name a device with {}", file.string(),
         spelled("device"));
  return file;
}

}  // namespace hexcast::api
