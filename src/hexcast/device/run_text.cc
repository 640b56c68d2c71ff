#include "hexcast/base/temporary_folder.h"
#include "hexcast/device/device.h"

namespace hexcast::device {
namespace {

constexpr const char* kPromptFile = "prompt.raw";
constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr std::string_view kObserver = "PyTorchObserver ";

bool is_step(const std::string& line) { return line == kStepLine; }

std::vector<std::string> own_flags(const TextJob& job, const std::string& logits) {
  return {"--logits_path", logits, "--scored_tail", std::to_string(job.scored_tail)};
}

std::vector<std::string> executorch_flags(const TextJob& job, const std::string& logits) {
  std::vector<std::string> flags = {"--tokenizer_path", kTokenizerFile, "--decoder_model_version", job.family};
  if (job.logit_bytes > 0) flags.insert(flags.end(), {"--dump_logits_path", logits});
  return flags;
}

/// qnn_llama_runner ends with the status 0 even if it cannot load the model. Only this line tells that it ran.
std::string find_timings(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    if (const size_t at = line.find(kObserver); at != std::string::npos) return line.substr(at + kObserver.size());
  }
  fail_as("qnn_llama_runner", {"ended without an answer", lines});
}

}  // namespace

TextResults Device::run_text(const Files& model, const TextJob& job) const {
  const TemporaryFolder staging;
  std::string ids;
  for (const int32_t token : job.prompt) append_raw(ids, static_cast<uint64_t>(token));
  Files inputs;
  write_file(inputs[kPromptFile] = staging.path() / kPromptFile, ids);
  if (uses_executorch()) write_file(inputs[kTokenizerFile] = staging.path() / kTokenizerFile, job.tokenizer);

  const Workspace workspace(adb_);
  const std::string results = workspace.folder() + "/results";
  Words flags = (uses_executorch() ? executorch_flags : own_flags)(job, results + "/logits.raw");
  flags.insert(flags.end(), {"--eval_mode", job.uses_prefill ? "1" : "0", "--tokenized_prompt", kPromptFile,
                             "--seq_len", std::to_string(job.most_tokens), "--output_path", results + "/outputs.txt"});
  // ExecuTorch's runner may be silent until it ends, so it gets a second more for each token.
  const double seconds =
      adb_.options().timeout_seconds + (uses_executorch() ? static_cast<double>(job.most_tokens) : 0);
  const Words lines = launch(workspace, model, inputs, flags, {seconds, static_cast<size_t>(job.most_tokens), is_step});

  TextResults found = {uses_executorch() ? find_timings(lines) : ""};
  const Path pulled = staging.path() / "results";
  adb_.pull(results, pulled, job.logit_bytes);
  if (job.logit_bytes > 0) found.logits = map_file(pulled / "logits.raw");
  if (uses_executorch()) found.text = map_file(pulled / "outputs.txt").text();
  // qnn_llama_runner's output starts with its prompt, which here is the prompt file's name.
  if (found.text.starts_with(kPromptFile)) found.text.erase(0, std::strlen(kPromptFile));
  return found;
}

std::string Device::run_task(const Path& pte, const Files& inputs, Words flags) const {
  // The number of calls depends on what the model writes.
  constexpr size_t kMostSteps = 100'000'000;
  const Workspace workspace(adb_);
  const std::string results = workspace.folder() + "/results";
  flags.insert(flags.end(), {"--output_path", results + "/outputs.txt"});
  launch(workspace, {{"model.pte", pte}}, inputs, flags, {adb_.options().timeout_seconds, kMostSteps, is_step});
  const TemporaryFolder staging;
  adb_.pull(results, staging.path() / "results", 0);
  return std::string(map_file(staging.path() / "results" / "outputs.txt").text());
}

std::unique_ptr<ChatRunner> Device::start_chat(const Files& model, const Files& draft, const Files& inputs, Words flags,
                                               bool keeps_logits) const {
  std::unique_ptr<ChatRunner> runner(new ChatRunner(*this));
  const Workspace& workspace = runner->workspace_;
  flags.emplace_back("--serve");
  if (keeps_logits) flags.insert(flags.end(), {"--logits_path", workspace.folder() + "/results/logits.raw"});
  if (!draft.empty()) flags.insert(flags.end(), {"--draft_path", workspace.provide("model", draft) + "/model.pte"});
  runner->shell_ = adb_.start_shell(script_for(workspace, model, inputs, flags));
  return runner;
}

ChatRunner::ChatRunner(const Device& device) : device_(device), workspace_(device.adb_) {}

std::string ChatRunner::ask(const std::string& request, std::string_view reply_mark, size_t steps,
                            const OnLine& on_line) {
  const Timeout timeout = device_.watching_runner({device_.adb_.options().timeout_seconds, steps, on_line});
  return device::ask(*shell_, "hexcast-run", request, reply_mark, timeout);
}

Bytes ChatRunner::fetch_logits(uint64_t expected_bytes) const {
  const TemporaryFolder staging;
  device_.adb_.pull(workspace_.folder() + "/results", staging.path() / "results", expected_bytes);
  return map_file(staging.path() / "results" / "logits.raw");
}

}  // namespace hexcast::device
