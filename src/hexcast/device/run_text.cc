#include "hexcast/base/temporary_folder.h"
#include "hexcast/device/device.h"

namespace hexcast::device {
namespace {

constexpr const char* kPromptFile = "prompt.raw";
constexpr std::string_view kObserver = "PyTorchObserver ";

std::vector<std::string> own_flags(const TextJob& job, const std::string& logits) {
  std::vector<std::string> flags = {
      "--eval_mode", job.is_hybrid ? "1" : "0", "--temperature", format("{}", job.temperature),
      "--top_p",     format("{}", job.top_p),   "--seed",        std::to_string(job.seed)};
  for (const int32_t token : job.stop_tokens) flags.insert(flags.end(), {"--stop_tokens", std::to_string(token)});
  if (job.logit_bytes > 0) flags.insert(flags.end(), {"--logits_path", logits});
  if (job.scored_tail) flags.insert(flags.end(), {"--scored_tail", std::to_string(*job.scored_tail)});
  return flags;
}

std::vector<std::string> executorch_flags(const TextJob& job, const std::string& logits) {
  // qnn_llama_runner dumps logits only without prefill_forward.
  std::vector<std::string> flags = {"--eval_mode",
                                    job.is_hybrid && job.logit_bytes == 0 ? "1" : "0",
                                    "--tokenizer_path",
                                    "tokenizer" + job.tokenizer.extension().string(),
                                    "--decoder_model_version",
                                    job.family};
  if (job.logit_bytes > 0) flags.insert(flags.end(), {"--dump_logits_path", logits});
  return flags;
}

}  // namespace

TextResults Device::run_text(const Path& pte, const TextJob& job) const {
  const TemporaryFolder staging;
  std::string ids;
  for (const int32_t token : job.prompt) append_raw(ids, static_cast<uint64_t>(token));
  Files inputs = {{kPromptFile, staging.path() / kPromptFile}};
  write_file(inputs[kPromptFile], ids);
  if (uses_executorch()) inputs["tokenizer" + job.tokenizer.extension().string()] = job.tokenizer;

  const Workspace workspace(adb_);
  const std::string results = workspace.folder() + "/results";
  Words flags = (uses_executorch() ? executorch_flags : own_flags)(job, results + "/logits.raw");
  flags.insert(flags.end(), {"--tokenized_prompt", kPromptFile, "--seq_len", std::to_string(job.most_tokens),
                             "--output_path", results + "/outputs.txt"});
  const auto is_step = [&](const std::string& line) {
    if (!line.starts_with("token ")) return line == "step";
    if (job.on_token) job.on_token(static_cast<int32_t>(std::strtol(line.c_str() + 6, nullptr, 10)));
    return true;
  };
  // ExecuTorch's runner may be silent until it ends, so it gets a second more for each token.
  const double seconds =
      adb_.options().timeout_seconds + (uses_executorch() ? static_cast<double>(job.most_tokens) : 0);

  TextResults found;
  for (const std::string& line :
       launch(workspace, pte, inputs, flags, {seconds, 2 * static_cast<size_t>(job.most_tokens), is_step})) {
    if (const size_t at = line.find(kObserver); at != std::string::npos)
      found.timings = line.substr(at + kObserver.size());
  }
  if (!uses_executorch() && job.logit_bytes == 0) return found;
  const Path pulled = staging.path() / "results";
  adb_.pull(results, pulled, job.logit_bytes);
  if (job.logit_bytes > 0) found.logits = map_file(pulled / "logits.raw");
  if (uses_executorch()) found.text = map_file(pulled / "outputs.txt").text();
  // qnn_llama_runner's output starts with its prompt, which here is the prompt file's name.
  if (found.text.starts_with(kPromptFile)) found.text.erase(0, std::strlen(kPromptFile));
  return found;
}

}  // namespace hexcast::device
