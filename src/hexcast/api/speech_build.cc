#include "hexcast/api/module_build.h"
#include "hexcast/api/recordings.h"
#include "hexcast/api/speech.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/tasks/speech/whisper_graphs.h"
#include "hexcast/tasks/speech/whisper_samples.h"

namespace hexcast {
namespace {

/// The NPU's own GELU, softmax and layer norm leave Whisper's encoder about 34 dB, however exact its weights are. So
/// the compiled model has a lower target, and quantization gets one at which it adds little to that noise.
constexpr double kSpeechTargetDb = 28;
constexpr double kSpeechSpareDb = 9;

/// The runner's own default.
constexpr int64_t kRunnerContext = 128;

void make_runner_form(const tasks::WhisperCheckpoint& model, const tasks::EncoderDecoderSamples& samples,
                      BuildOptions& build, api::TaskModule& task) {
  const int64_t context = std::min(kRunnerContext, model.decoder.position_count);
  const ir::Graph encoder = whisper_encoder_for_runner(model);
  task.hash += " for the runner";
  task.graphs = {{drivers::kEncoderMethod, encoder},
                 {drivers::kDecoderMethod, whisper_decoder_for_runner(model, context)}};
  task.constants = {{"decoder_start_token_id", model.settings.start_token},
                    {"get_eos_id", model.settings.end_token},
                    {"get_max_context_len", context}};
  const auto steps = [&](const std::vector<tasks::WholeAnswer>& answers) {
    return steps_of_runner(encoder, answers, context);
  };
  api::add_encoder_and_decoder({samples.encoder, {steps(samples.calibrated_on), steps(samples.held_out)}}, "windows",
                               build);
  build.compilation.quantized_io = false;
  task.check = [](const Path& /*folder*/, analysis::Report& report) {
    report.verdict->not_checked.emplace_back(
        "whole transcripts: the decoder was judged on the float encoder's outputs");
  };
}

}  // namespace

SpeechBuildResult speech_build(const SpeechBuildOptions& options) {
  BuildOptions build = api::build_options_of(options.bundle, kSpeechTargetDb);
  api::check_bundle_options(build, drivers::kSpeechDescription);
  const std::vector<Path> recordings = api::recordings_of(options.recordings);
  const tasks::WhisperCheckpoint model = tasks::open_whisper(options.model);
  constexpr int64_t kRunnerMelBins = 80;
  if (options.is_for_executorch_runner && model.mel_bins != kRunnerMelBins)
    fail("qnn_whisper_runner takes {} mel bins, but the model has {}", kRunnerMelBins, model.mel_bins);
  drivers::Transcriber floats = float_transcriber(model);
  const tasks::EncoderDecoderSamples samples = tasks::whisper_samples(floats, recordings);

  api::TaskModule task = {
      .name = options.model, .hash = model.hash, .inputs = recordings, .files = {{"tokenizer.json", model.tokenizer}}};
  task.inputs.push_back(model.folder);
  if (!options.bundle.target_sqnr_db) task.spare_db = kSpeechSpareDb;
  if (options.is_for_executorch_runner) {
    make_runner_form(model, samples, build, task);
  } else {
    api::add_encoder_and_decoder(samples, "windows", build);
    task.graphs = {{drivers::kEncoderMethod, whisper_encoder(model)},
                   {drivers::kDecoderMethod, whisper_decoder(model)}};
    Json description = describe_settings(model.settings);
    description["float"] = api::record_checkpoint(options.model, model.folder, model.hash, build.output_folder);
    task.files.emplace_back(drivers::kSpeechDescription, json_text(description));
    task.check = [&](const Path& folder, analysis::Report& report) {
      const bool is_default = build.quantization.target.sqnr_db && !options.bundle.target_sqnr_db;
      api::check_whole_answers(floats.model(), samples.held_out, is_default, folder, report);
    };
  }
  return {build.output_folder, model.mel_bins, std::max<size_t>(model.settings.languages.size(), 1),
          api::build_module(build, &task)};
}

}  // namespace hexcast
