#include "hexcast/api/module_build.h"
#include "hexcast/api/recordings.h"
#include "hexcast/api/speech.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/tasks/speech/whisper_graphs.h"
#include "hexcast/tasks/speech/whisper_samples.h"

namespace hexcast {
namespace {

/// At 32 dB, whisper-tiny changes 2.4% of its words.
constexpr double kSpeechTargetDb = 36;

tasks::EncoderDecoderSamples samples_for(const tasks::WhisperCheckpoint& model, const std::vector<Path>& recordings) {
  drivers::Transcriber floats = float_transcriber(model);
  return tasks::whisper_samples(floats, recordings);
}

}  // namespace

SpeechBuildResult speech_build(const SpeechBuildOptions& options) {
  BuildOptions build = api::build_options_of(options.bundle, kSpeechTargetDb);
  api::check_bundle_options(build, drivers::kSpeechDescription);
  const std::vector<Path> recordings = api::recordings_of(options.recordings);
  const tasks::WhisperCheckpoint model = tasks::open_whisper(options.model);
  api::add_encoder_and_decoder(samples_for(model, recordings), "windows", build);

  Json description = describe_settings(model.settings);
  description["float"] = api::record_checkpoint(options.model, model.folder, model.hash, build.output_folder);
  api::TaskModule task = {
      .name = options.model,
      .hash = model.hash,
      .inputs = recordings,
      .graphs = {{drivers::kEncoderMethod, whisper_encoder(model)}, {drivers::kDecoderMethod, whisper_decoder(model)}},
      .files = {{"tokenizer.json", model.tokenizer}, {drivers::kSpeechDescription, json_text(description)}}};
  task.inputs.push_back(model.folder);
  return {build.output_folder, model.mel_bins, std::max<size_t>(model.settings.languages.size(), 1),
          api::build_module(build, &task)};
}

}  // namespace hexcast
