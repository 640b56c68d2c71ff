#pragma once

#include "hexcast/drivers/transcript.h"
#include "hexcast/platforms/local_npu.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::runner {

/// Where ExecuTorch's qnn_executor_runner or qnn_llama_runner has a flag, it has the same name and default here.
struct Flags {
  std::string model_path = "model.pte";
  /// The folder of Qualcomm's libraries. If it is empty, the dynamic loader's path is searched.
  std::string libraries;
  int performance_mode = 2;
  int profile_level = 0;
  bool shared_buffer = false;
  bool reports_steps = false;
  bool verbose = false;
  std::string performance_output_path = "inference_speed.txt";

  std::string input_list_path = "input_list.txt";
  std::string output_folder_path = "outputs";
  std::string etdump_path = "etdump.etdp";
  size_t method_index = 0;
  runtime::Repeats repeats;

  std::string tokenized_prompt;
  std::string tokenizer_path;
  std::vector<std::string> prompts;
  std::string system_prompt;
  std::string output_path = "outputs.txt";
  int eval_mode = 1;
  int64_t seq_len = 128;
  double temperature = 0;
  double top_p = 0.9;
  uint64_t seed = 0;
  std::vector<int32_t> stop_tokens;
  std::string logits_path;
  /// If set, the runner samples nothing and writes the logits of all positions. It feeds the prompt's last
  /// `scored_tail` tokens one at a time.
  std::optional<int64_t> scored_tail;
  bool speculate = false;
  std::string draft_path;
  /// Whether to answer the requests on standard input, as generate/remote.h describes them.
  bool serves = false;

  std::string bundle_path = ".";
  /// The recordings are audio_0.raw, audio_1.raw and so on, in the working folder.
  size_t audio_count = 0;
  drivers::SpeechRequest speech;
};

/// Opens Qualcomm's libraries for a program, and votes for the performance mode.
platforms::LocalNpu open_npu(const pte::Program& program, const Flags& flags, bool shares_memory);
/// Returns the NPU's platform, which also reports each load and runs the CPU kernels of ExecuTorch's own files.
runtime::Platform platform_of(const platforms::LocalNpu& npu, const Flags& flags);

/// Tells the host that the run is alive.
void report_step(const Flags& flags);

void run_samples(const Flags& flags);
void run_language_model(const Flags& flags);
void run_speech(const Flags& flags);

}  // namespace hexcast::runner
