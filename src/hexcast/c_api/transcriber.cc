#include "hexcast/drivers/transcriber.h"

#include "hexcast/c_api/boundary.h"

using namespace hexcast;
using namespace hexcast::c_api;

struct hexcast_transcriber : Handle {
 public:
  using Handle::Handle;

  void load(const Path& bundle) {
    // A folder of another kind gets its own message, before the NPU is opened.
    drivers::read_whisper_settings(bundle);
    const pte::Program program = pte::read_pte(bundle / "model.pte");
    const runtime::Platform platform = npu_.emplace(program, platforms::LocalNpu::Options{libraries()}).platform();
    transcriber_.emplace(drivers::Transcriber::of_bundle(bundle, program, platform));
    transcriber_->model().after_each_call([this] {
      if (is_cancelled_) throw Interrupted();
    });
  }

  hexcast_transcript run(std::span<const float> samples, const hexcast_speech_options& options) {
    is_cancelled_ = false;
    const drivers::SpeechRequest request = {
        options.language != nullptr ? checked_text(options.language, "language") : "",
        options.task != nullptr ? checked_text(options.task, "task") : "", options.timestamps != 0};
    const Vote vote(*npu_, mode_or(npu_->own_mode()));
    transcript_ = transcriber_->transcribe(samples, request);
    segments_.clear();
    for (const auto& [start, end, text] : transcript_.segments) segments_.push_back({start, end, text.c_str()});
    return {sizeof(hexcast_transcript), transcript_.text.c_str(), transcript_.language.c_str(), segments_.size(),
            segments_.data()};
  }

  void cancel() { is_cancelled_ = true; }

 private:
  std::optional<platforms::LocalNpu> npu_;
  std::optional<drivers::Transcriber> transcriber_;
  drivers::Transcript transcript_;
  std::vector<hexcast_segment> segments_;
  std::atomic<bool> is_cancelled_ = false;
};

hexcast_status hexcast_transcriber_open(const char* bundle, const hexcast_options* options,
                                        hexcast_transcriber** transcriber) {
  return create(transcriber, "transcriber", options, [&](hexcast_transcriber& created) {
    require_pointer(bundle, "bundle");
    created.load(bundle);
  });
}

void hexcast_transcriber_free(hexcast_transcriber* transcriber) { delete transcriber; }

hexcast_status hexcast_transcriber_run(hexcast_transcriber* transcriber, const float* samples, size_t count,
                                       const hexcast_speech_options* options, hexcast_transcript* transcript) {
  return call_on(transcriber, [&] {
    require_pointer(transcript, "transcript");
    hexcast_transcript empty = HEXCAST_TRANSCRIPT_INIT;
    read_struct(transcript, empty, "HEXCAST_TRANSCRIPT_INIT");
    empty.text = empty.language = "";
    *transcript = empty;
    if (count > 0) require_pointer(samples, "samples");
    const hexcast_speech_options own =
        read_struct(options, hexcast_speech_options HEXCAST_SPEECH_OPTIONS_INIT, "HEXCAST_SPEECH_OPTIONS_INIT");
    *transcript = transcriber->run({samples, count}, own);
  });
}

void hexcast_transcriber_cancel(hexcast_transcriber* transcriber) {
  if (transcriber != nullptr) transcriber->cancel();
}
