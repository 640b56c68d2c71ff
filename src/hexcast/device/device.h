#pragma once

#include "hexcast/device/checks.h"
#include "hexcast/formats/profile/etdump.h"

namespace hexcast::device {

struct SampleJob {
  size_t method_index;
  size_t sample_count;
  /// In the method's own types.
  std::function<Tensors(size_t sample)> read;
  /// In bytes.
  std::vector<size_t> output_sizes;
  int64_t warm_up;
  int64_t iterations;
  bool profile;
};

struct SampleResults {
  /// By sample, and then by output.
  std::vector<std::vector<Path>> outputs;
  /// Without the warm-up. It is empty for an ExecuTorch runner that is built without its event tracer.
  etdump::Dump dump;
  double mean_milliseconds = 0;
};

struct TextJob {
  std::vector<int32_t> prompt;
  bool is_hybrid;
  /// Of prompt and answer together.
  int64_t most_tokens;
  /// If set, nothing is drawn, and the logits of all positions come back. So many last tokens are fed singly.
  std::optional<int64_t> scored_tail = std::nullopt;
  /// At most so many come back; none if 0.
  uint64_t logit_bytes = 0;

  // For hexcast-run.
  std::vector<int32_t> stop_tokens = {};
  double temperature = 0;
  double top_p = 1;
  uint64_t seed = 0;
  std::function<void(int32_t token)> on_token = nullptr;

  /// For qnn_llama_runner, which takes the likeliest tokens.
  Path tokenizer = {};
  std::string family = {};
};

struct TextResults {
  /// The JSON of the PyTorchObserver line.
  std::string timings;
  /// From qnn_llama_runner, which gives no ids.
  std::string text;
  /// Floats from hexcast-run, and the method's own type from qnn_llama_runner.
  Bytes logits;
};

class Device {
 public:
  /// Fails with adb's own error if the device does not answer.
  Device(const DeviceOptions& options, qnn::Settings qnn);

  /// "device SERIAL", or "emulator, through the device SERIAL".
  std::string place() const;
  bool is_emulated() const { return identity_.is_emulated(); }
  bool uses_executorch() const { return !adb_.options().build_folder.empty(); }

  /// Fails with all that stands in the way. It comes before any run.
  void prepare_for(const Needs& needs);

  /// The outputs are files in `folder`.
  SampleResults run_samples(const Path& pte, const SampleJob& job, const Path& folder) const;
  TextResults run_text(const Path& pte, const TextJob& job) const;

 private:
  using Words = std::vector<std::string>;

  /// Pushes all that it needs, and runs the runner in the folder of the inputs. Returns the lines that it printed.
  Words launch(const Workspace& workspace, const Path& pte, const Files& inputs, Words flags, Timeout timeout) const;

  Adb adb_;
  qnn::Settings qnn_;
  Identity identity_;
  Examination examination_;
};

}  // namespace hexcast::device
