#include "hexcast/drivers/transcriber.h"
#include "hexcast/runner/flags.h"

namespace hexcast::runner {

void run_speech(const Flags& flags) {
  const pte::Program program = pte::read_pte(flags.model_path);
  const platforms::LocalNpu npu = open_npu(program, flags, true);
  drivers::Transcriber transcriber =
      drivers::Transcriber::of_bundle(flags.bundle_path, program, platform_of(npu, flags));
  transcriber.model().after_each_call([&] { report_step(flags); });
  std::string lines;
  for (size_t i = 0; i < flags.audio_count; ++i) {
    const Bytes file = map_file(format("audio_{}.raw", i));
    const Tensor samples(DType::F32, {static_cast<int64_t>(file.size() / sizeof(float))}, file);
    lines += to_json_line(transcriber.transcribe(samples.values<float>(), flags.speech));
  }
  write_file(flags.output_path, lines);
}

}  // namespace hexcast::runner
