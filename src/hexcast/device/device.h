#pragma once

#include "hexcast/device/checks.h"
#include "hexcast/formats/profile/etdump.h"

namespace hexcast::device {

struct SampleJob {
  size_t method_index;
  size_t sample_count;
  /// Returns a sample's inputs, in the method's own dtypes.
  std::function<Tensors(size_t sample)> read;
  /// The size of each output, in bytes.
  std::vector<size_t> output_sizes;
  int64_t warm_up;
  int64_t iterations;
  bool profile;
};

struct SampleResults {
  /// The output files, by sample and then by output.
  std::vector<std::vector<Path>> outputs;
  /// The timings, without the warm-up. They are empty for an ExecuTorch runner that is built without its event tracer.
  etdump::Dump dump;
  double mean_milliseconds = 0;
};

struct TextJob {
  std::vector<int32_t> prompt;
  bool is_hybrid;
  /// The token limit, for prompt and answer together.
  int64_t most_tokens;
  /// If set, the runner samples nothing and returns the logits of all positions. It feeds the prompt's last
  /// `scored_tail` tokens one at a time.
  std::optional<int64_t> scored_tail = std::nullopt;
  /// The most bytes of logits to fetch; 0 fetches none.
  uint64_t logit_bytes = 0;

  // The following fields are for hexcast-run.
  std::vector<int32_t> stop_tokens = {};
  double temperature = 0;
  double top_p = 1;
  uint64_t seed = 0;
  std::function<void(int32_t token)> on_token = nullptr;

  /// The following fields are for qnn_llama_runner, which decodes greedily.
  Path tokenizer = {};
  std::string family = {};
};

struct TextResults {
  /// The JSON of the PyTorchObserver line.
  std::string timings;
  /// The answer's text from qnn_llama_runner, which reports no token ids.
  std::string text;
  /// The logits: floats from hexcast-run, and the method's own dtype from qnn_llama_runner.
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

  /// Checks the device, and fails with a list of all problems. Call this before any run.
  void prepare_for(const Needs& needs);

  /// The outputs are files in `folder`.
  SampleResults run_samples(const Path& pte, const SampleJob& job, const Path& folder) const;
  TextResults run_text(const Path& pte, const TextJob& job) const;

 private:
  using Words = std::vector<std::string>;

  /// Pushes the tools, the model and the inputs, and runs the runner in the folder of the inputs. Returns the lines
  /// that it printed.
  Words launch(const Workspace& workspace, const Path& pte, const Files& inputs, Words flags, Timeout timeout) const;

  Adb adb_;
  qnn::Settings qnn_;
  Identity identity_;
  Examination examination_;
};

}  // namespace hexcast::device
