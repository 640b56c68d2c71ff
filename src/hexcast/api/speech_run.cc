#include "hexcast/api/open_model.h"
#include "hexcast/api/recordings.h"
#include "hexcast/api/speech.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/drivers/bundle_files.h"
#include "hexcast/drivers/log_mel.h"
#include "hexcast/formats/audio/audio.h"
#include "hexcast/platforms/emulator.h"
#include "hexcast/tasks/speech/languages.h"
#include "hexcast/tasks/speech/whisper_graphs.h"

namespace hexcast {
namespace {

drivers::SpeechRequest request_of(const SpeechJob& job) {
  drivers::SpeechRequest request = job.request;
  request.language = tasks::language_code(request.language);
  return request;
}

SpeechRunResult transcribe_all(drivers::Transcriber transcriber, const std::string& place, const SpeechJob& job,
                               const std::vector<Path>& recordings) {
  SpeechRunResult result = {.ran_on = place, .has_timestamps = job.request.has_timestamps};
  transcriber.model().after_each_call(check_interrupt);
  Progress progress("Transcribing", recordings.size());
  for (const Path& file : recordings) {
    const std::vector<float> samples = formats::read_audio(file, drivers::kSampleRate);
    result.transcripts.push_back({file, transcriber.transcribe(samples, request_of(job))});
    progress.step();
  }
  return result;
}

SpeechRunResult transcribe_on_device(const SpeechJob& job, const std::vector<Path>& recordings) {
  const Path bundle = job.model.name;
  if (!job.model.device.build_folder.empty())
    throw UsageError(format("a speech bundle needs hexcast-run; leave {} out", spelled("build_folder")));
  const drivers::SpeechRequest request = request_of(job);
  settle(request, drivers::read_whisper_settings(bundle));
  const std::unique_ptr<device::Device> device = api::connect(job.model.device, job.model.qnn);
  const Path pte = bundle / "model.pte";
  device->prepare_for(sessions::needs_of(pte, pte::read_pte(pte), api::resolve(job.model.qnn)));

  const TemporaryFolder staging;
  device::Files inputs = {{"tokenizer.json", bundle / "tokenizer.json"},
                          {drivers::kSpeechDescription, bundle / drivers::kSpeechDescription}};
  std::vector<std::string> flags = {"--bundle_path", ".", "--language", request.language, "--task", request.task};
  if (request.has_timestamps) flags.emplace_back("--timestamps");
  for (size_t i = 0; i < recordings.size(); ++i) {
    const std::vector<float> samples = formats::read_audio(recordings[i], drivers::kSampleRate);
    const std::string name = format("audio_{}.raw", i);
    write_file(inputs[name] = staging.path() / name, Tensor::of({std::ssize(samples)}, samples).bytes().text());
  }
  flags.insert(flags.end(), {"--audio_count", std::to_string(recordings.size())});
  const std::vector<std::string> lines = split(device->run_task(pte, inputs, flags), '\n');
  if (lines.size() <= recordings.size()) fail("the device gave too few transcripts");
  SpeechRunResult result = {.ran_on = device->place(), .has_timestamps = request.has_timestamps};
  for (size_t i = 0; i < recordings.size(); ++i)
    result.transcripts.push_back({recordings[i], drivers::parse_transcript(lines[i])});
  return result;
}

SpeechRunResult transcribe_with_bundle(const SpeechJob& job, const std::vector<Path>& recordings) {
  if (job.model.device.is_given()) return transcribe_on_device(job, recordings);
  const Path bundle = job.model.name;
  if (job.model.place == "emulator") {
    const pte::Program program = pte::read_pte(bundle / "model.pte");
    const runtime::Platform emulator = platforms::emulator(api::resolve(job.model.qnn));
    return transcribe_all(drivers::Transcriber::of_bundle(bundle, program, emulator), qnn::kHostPlace, job, recordings);
  }
  const drivers::WhisperSettings settings = drivers::read_whisper_settings(bundle);
  drivers::EncoderDecoder model = api::open_quantized_methods(bundle);
  return transcribe_all({settings, drivers::read_tokenizer(bundle), std::move(model)}, "host engine (quantized model)",
                        job, recordings);
}

SpeechRunResult transcribe_in_floats(const tasks::WhisperCheckpoint& model, const SpeechJob& job,
                                     const std::vector<Path>& recordings) {
  return transcribe_all(float_transcriber(model), "host engine (float model)", job, recordings);
}

/// A file is named after its recording's stem. If two recordings share one, each gets its number too.
std::vector<std::string> transcript_names(const std::vector<Path>& recordings, const char* extension) {
  std::set<Path> stems;
  for (const Path& file : recordings) stems.insert(file.stem());
  std::vector<std::string> names;
  for (const Path& file : recordings) {
    const std::string number = stems.size() < recordings.size() ? format("{}_", names.size() + 1) : "";
    names.push_back(number + file.stem().string() + extension);
  }
  return names;
}

/// People keep true transcripts and subtitles under the same names.
void refuse_to_replace_users_files(const Path& folder, const std::vector<std::string>& names) {
  const Manifest own = read_manifest(folder);
  for (const std::string& name : names) {
    if (exists(folder / name) && !own.contains(name))
      fail("{}: was not written by hexcast, and would be replaced; give {} another folder", (folder / name).string(),
           spelled("output_folder"));
  }
}

/// An earlier transcript of this name may be of another recording. The commit itself keeps one that was edited.
void keep_earlier_transcript(OutputFolder& folder, const std::string& name, const std::string& text) {
  const Path file = folder.path(name);
  if (!exists(file)) return;
  const Bytes earlier = map_file(file);
  if (earlier.text() == text || read_manifest(file.parent_path())[name].hash != content_hash(file)) return;
  std::string kept = name;
  for (int number = 1; exists(folder.path(kept)); ++number)
    kept = Path(name).replace_extension(format("earlier{}{}", number, file.extension().string())).string();
  write_file(folder.stage(kept), earlier.text());
  warn(format("{} had another text, which is kept as {}", file.string(), kept));
}

}  // namespace

SpeechRunResult speech_run(const SpeechRunOptions& options) {
  SpeechJob job = options.job;
  job.request.has_timestamps = job.request.has_timestamps || options.writes_srt;
  const api::NamedModel model(job.model, drivers::kSpeechDescription);
  const std::vector<Path> recordings = api::recordings_of(job.recordings);
  const std::vector<std::string> names = transcript_names(recordings, options.writes_srt ? ".srt" : ".txt");
  std::optional<OutputFolder> folder;
  if (!options.output_folder.empty() || options.writes_srt) {
    const Path path = options.output_folder.empty() ? "output_subtitles" : options.output_folder;
    folder.emplace(path, OutputFolder::Results{names}, recordings);
    refuse_to_replace_users_files(path, names);
  }

  SpeechRunResult result = job.model.place == "float"
                               ? transcribe_in_floats(model.float_model(tasks::open_whisper), job, recordings)
                               : transcribe_with_bundle(job, recordings);
  if (!folder) return result;
  for (size_t i = 0; i < names.size(); ++i) {
    const drivers::Transcript& transcript = result.transcripts[i].transcript;
    const std::string text = options.writes_srt ? to_srt(transcript) : transcript.text + "\n";
    write_file(folder->stage(names[i]), text);
    keep_earlier_transcript(*folder, names[i], text);
    result.written.push_back(folder->path(names[i]));
  }
  folder->commit();
  return result;
}

SpeechEvalResult speech_eval(const SpeechEvalOptions& options) {
  const api::NamedModel model(options.job.model, drivers::kSpeechDescription);
  const std::vector<Path> recordings = api::recordings_of(options.job.recordings);
  std::vector<std::string> references;
  if (!options.references.empty()) references = tasks::read_references(options.references, recordings);
  const SpeechRunResult floats =
      transcribe_in_floats(model.float_model(tasks::open_whisper, options.float_model), options.job, recordings);

  SpeechEvalResult result = {transcribe_with_bundle(options.job, recordings)};
  if (!references.empty()) result.against_references = result.float_against_references = tasks::WordErrors();
  for (size_t i = 0; i < recordings.size(); ++i) {
    const std::string& text = result.run.transcripts[i].transcript.text;
    const std::string& float_text = result.float_texts.emplace_back(floats.transcripts[i].transcript.text);
    result.against_float.add(float_text, text);
    if (references.empty()) continue;
    result.against_references->add(references[i], text);
    result.float_against_references->add(references[i], float_text);
  }
  return result;
}

}  // namespace hexcast
