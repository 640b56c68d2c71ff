#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/api/task_options.h"
#include "hexcast/drivers/transcript.h"
#include "hexcast/tasks/speech/word_errors.h"

// The public library for speech recognition.

namespace hexcast {

inline void declare_recordings(std::vector<std::string>& paths, OptionList& options) {
  options.add(&paths, "i input_list", "Recordings in WAV, FLAC, MP3 or Ogg, folders of them, or .txt lists").required();
}

struct SpeechBuildOptions {
  std::string model = {};
  std::vector<std::string> recordings = {};
  BundleOptions bundle = {"output_speech"};
  bool is_for_executorch_runner = false;

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "A Whisper model's folder, or its name on the hub").required();
    declare_recordings(recordings, options);
    bundle.declare(options);
    options.add(&is_for_executorch_runner, "executorch_runner",
                "Write the form that qnn_whisper_runner takes, in place of a bundle");
    options.find("target_sqnr")->defaults_to("28, with 9 to spare on the host engine");
  }
};

struct SpeechBuildResult {
  Path bundle;
  int64_t mel_bins = 0;
  size_t language_count = 0;
  /// It has the methods encoder and decoder, and its report has the verdict.
  BuildResult build = {};
};

SpeechBuildResult speech_build(const SpeechBuildOptions& options);

/// A model, its recordings, and what to make of them.
struct SpeechJob {
  TaskModel model = {};
  std::vector<std::string> recordings = {};
  drivers::SpeechRequest request = {};

  void declare(OptionList& options) {
    model.declare(options);
    declare_recordings(recordings, options);
    options.add(&request.language, "language", "The spoken language, such as de or german")
        .defaults_to("the checkpoint's, or else detected");
    options.add(&request.task, "task", "transcribe, or translate into English")
        .one_of({"transcribe", "translate"})
        .defaults_to("the checkpoint's");
    options.add(&request.has_timestamps, "timestamps", "Give each segment its times, also in a short recording");
  }
};

struct SpeechRunOptions {
  SpeechJob job = {};
  Path output_folder = {};
  bool writes_srt = false;

  void declare(OptionList& options) {
    job.declare(options);
    options.add(&output_folder, "o output_folder", "Where to write a text file for each recording")
        .defaults_to("none; for subtitles, output_subtitles");
    options.add(&writes_srt, "srt", "Write subtitles in place of the text files");
  }
};

struct RecordingTranscript {
  Path file;
  drivers::Transcript transcript;
};

struct SpeechRunResult {
  std::string ran_on;
  std::vector<RecordingTranscript> transcripts = {};
  /// Whether the user asked for the segments' times.
  bool has_timestamps = false;
  std::vector<Path> written = {};
};

SpeechRunResult speech_run(const SpeechRunOptions& options);

struct SpeechEvalOptions {
  SpeechJob job = {};
  Path references = {};
  std::string float_model = {};

  void declare(OptionList& options) {
    job.declare(options);
    options.add(&references, "references", "A file with a recording's name, a tab and its true text on each line");
    TaskModel::declare_for_eval(float_model, options);
  }
};

struct SpeechEvalResult {
  /// The bundle's transcripts, and the texts of the float model.
  SpeechRunResult run;
  std::vector<std::string> float_texts = {};
  tasks::WordErrors against_float = {};
  /// These two need references.
  std::optional<tasks::WordErrors> against_references = std::nullopt;
  std::optional<tasks::WordErrors> float_against_references = std::nullopt;
};

SpeechEvalResult speech_eval(const SpeechEvalOptions& options);

}  // namespace hexcast
