#pragma once

#include "hexcast/base/step_line.h"
#include "hexcast/device/checks.h"
#include "hexcast/formats/profile/etdump.h"

namespace hexcast::device {

class Device;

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

/// One run of a language model.
struct TextJob {
  std::vector<int32_t> prompt;
  bool uses_prefill;
  /// The token limit, for prompt and answer together.
  int64_t most_tokens;
  /// The most bytes of logits to fetch; 0 fetches none.
  uint64_t logit_bytes = 0;
  /// hexcast-run samples nothing, and returns the logits of all positions. It feeds so many of the prompt's last tokens
  /// one at a time.
  int64_t scored_tail = 0;

  /// These two are for qnn_llama_runner, which decodes greedily: the text of a tokenizer.json, and a model family.
  std::string tokenizer = {};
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

/// A hexcast-run that keeps a language model and its KV cache loaded, and answers one request after another.
class ChatRunner {
 public:
  using OnLine = std::function<bool(const std::string& line)>;

  /// Returns the reply. Each line for which `on_line` returns true counts as one of the `steps`.
  std::string ask(const std::string& request, std::string_view reply_mark, size_t steps, const OnLine& on_line);
  /// Fetches the logits of the last answer.
  Bytes fetch_logits(uint64_t expected_bytes) const;

 private:
  friend class Device;
  explicit ChatRunner(const Device& device);

  const Device& device_;
  Workspace workspace_;
  std::unique_ptr<Child> shell_;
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
  /// `model` has a model.pte, and the files that it needs beside it.
  TextResults run_text(const Files& model, const TextJob& job) const;
  /// Runs a whole task in hexcast-run, in the folder of the inputs. Returns what it wrote to its --output_path.
  std::string run_task(const Path& pte, const Files& inputs, std::vector<std::string> flags) const;
  /// `draft` may be empty. The flags are those of hexcast-run.
  std::unique_ptr<ChatRunner> start_chat(const Files& model, const Files& draft, const Files& inputs,
                                         std::vector<std::string> flags, bool keeps_logits) const;

 private:
  friend class ChatRunner;
  using Words = std::vector<std::string>;

  /// Pushes the tools, the model and the inputs. Returns a script that starts the runner in the folder of the inputs.
  std::string script_for(const Workspace& workspace, const Files& model, const Files& inputs, Words flags) const;
  /// Passes the runner's warnings on, and allows for the steps of loading.
  Timeout watching_runner(Timeout timeout) const;
  /// Runs that script, and returns the lines that it printed.
  Words launch(const Workspace& workspace, const Files& model, const Files& inputs, Words flags, Timeout timeout) const;

  Adb adb_;
  qnn::Settings qnn_;
  Identity identity_;
  Examination examination_;
};

}  // namespace hexcast::device
