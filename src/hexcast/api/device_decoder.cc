#include "hexcast/api/device_decoder.h"

#include "hexcast/api/id_tokenizer.h"
#include "hexcast/api/open_model.h"
#include "hexcast/drivers/text_generator.h"
#include "hexcast/generate/remote.h"

namespace hexcast::api {
namespace {

using generate::Token;
using generate::Tokens;

std::vector<std::string> chat_flags(const generate::GenerationOptions& generation,
                                    const DeviceDecoder::Sampling& sampling) {
  std::vector<std::string> flags = {"--temperature", format("{}", sampling.temperature),
                                    "--top_p",       format("{}", sampling.top_p),
                                    "--seed",        std::to_string(sampling.seed)};
  for (const Token token : generation.stop_tokens) flags.insert(flags.end(), {"--stop_tokens", std::to_string(token)});
  if (sampling.speculate) flags.emplace_back("--speculate");
  return flags;
}

device::Files files_of_model(const Path& pte) {
  device::Files files = {{"model.pte", pte}};
  if (!drivers::describe_language_model(pte::read_pte(pte)).takes_embeddings) return files;
  for (const char* name : {generate::kTokenEmbeddingFile, generate::kVisionEncoderFile, generate::kImageSettingsFile})
    files[name] = pte.parent_path() / name;
  return files;
}

}  // namespace

DeviceDecoder::DeviceDecoder(device::Device& device, const Path& pte, const generate::Language& language,
                             const QnnOptions& qnn)
    : device_(device),
      pte_(pte),
      language_(language),
      program_(pte::read_pte(pte)),
      facts_(with_context(pte.string(), [&] { return drivers::describe_language_model(program_); })) {
  if (device.uses_executorch() && (drivers::has_encoder(program_) || facts_.takes_embeddings))
    throw UsageError(format("a model with an encoder needs hexcast-run; leave {} out", spelled("build_folder")));
  if (device.uses_executorch() && !facts_.has_plain_kv_cache)
    throw UsageError(
        format("Gemma 4 and a model with a recurrent state need hexcast-run; leave {} out", spelled("build_folder")));
  device::Needs needs = sessions::needs_of(pte, program_, resolve(qnn));
  needs.is_language_model = true;
  device.prepare_for(needs);
}

device::TextJob DeviceDecoder::job_for(const Tokens& prompt, int64_t most_tokens) const {
  device::TextJob job = {prompt, facts_.prefill_tokens > 0, most_tokens};
  if (!device_.uses_executorch()) return job;
  const IdTokenizer tokenizer(language_, facts_.vocabulary, facts_.window > 0);
  job.tokenizer = tokenizer.file_text();
  job.family = tokenizer.family();
  // qnn_llama_runner aborts if a prompt reaches into the last step of prefill that the context has room for.
  if (std::ssize(prompt) > facts_.context - facts_.prefill_tokens) job.uses_prefill = false;
  return job;
}

Tensor DeviceDecoder::read_logits(const Bytes& file, int64_t first, int64_t rows) const {
  const DType dtype = device_.uses_executorch() ? facts_.logits_type : DType::F32;
  const size_t row = facts_.vocabulary * size_of(dtype);
  if (file.size() < (first + rows) * row) fail("the runner did not write all logits; check the device's free space");
  Tensor logits = Tensor(dtype, {rows, facts_.vocabulary}, file.slice(first * row, rows * row)).to(DType::F32).clone();
  if (is_float(dtype)) return logits;
  const std::vector<pte::Value> scale = pte::constants_of(program_, "get_logits_scale");
  const std::vector<pte::Value> zero = pte::constants_of(program_, "get_logits_zero_point");
  if (scale.empty() || zero.empty()) fail("{}: does not say how its logits are quantized", pte_.string());
  for (float& value : logits.mutable_values<float>())
    value = (value - static_cast<float>(zero[0].integer)) * static_cast<float>(scale[0].real);
  return logits;
}

void DeviceDecoder::accept(Token token, const generate::GenerationOptions& generation, Tokens& tokens) const {
  if (token < 0 || token >= facts_.vocabulary) fail("the runner gave the token {}, which the model lacks", token);
  tokens.push_back(token);
  generation.on_token(token);
}

generate::Continuation DeviceDecoder::write_with_executorch(const Tokens& prompt,
                                                            const generate::GenerationOptions& generation) const {
  if (generation.on_logits)
    throw UsageError(format("{} needs hexcast-run; leave {} out", spelled("save_logits"), spelled("build_folder")));
  if (generation.stop_tokens.empty()) warn("qnn_llama_runner has no --ignore_eos, and stops at the answer's end");
  const device::TextResults found =
      device_.run_text(files_of_model(pte_), job_for(prompt, std::ssize(prompt) + generation.most_new_tokens));
  generate::Continuation result = {.is_cut = true, .timings = generate::Timings::from_json(found.timings)};
  // The runner knows only two stop tokens, so it may have gone past another.
  for (const Token token : IdTokenizer(language_, facts_.vocabulary, facts_.window > 0).tokens_of(found.text)) {
    accept(token, generation, result.tokens);
    result.is_cut = !generation.stop_tokens.contains(token);
    if (!result.is_cut) break;
  }
  result.steps = std::ssize(result.tokens);
  return result;
}

void DeviceDecoder::start_runner(const generate::Prompt& prompt, const generate::GenerationOptions& generation,
                                 const Sampling& sampling) {
  const TemporaryFolder staging;
  device::Files images;
  for (const generate::Image& image : prompt.images) {
    const std::string name = generate::image_file_name(image);
    write_file(images[name] = staging.path() / name, image.pixel_values.bytes().text());
  }
  const device::Files draft = sampling.draft.empty() ? device::Files() : files_of_model(sampling.draft);
  runner_ = device_.start_chat(files_of_model(pte_), draft, images, chat_flags(generation, sampling),
                               generation.on_logits != nullptr);
}

generate::Continuation DeviceDecoder::write(const generate::Prompt& prompt,
                                            const generate::GenerationOptions& generation, const Sampling& sampling) {
  if (device_.uses_executorch()) {
    if (sampling.temperature > 0) warn("qnn_llama_runner samples from unscaled logits, so it runs at --temperature 0");
    return write_with_executorch(prompt.tokens, generation);
  }
  if (runner_ == nullptr) start_runner(prompt, generation, sampling);
  Tokens tokens;
  const auto is_step = [&](const std::string& line) {
    if (!line.starts_with(generate::kTokenLine)) return line == kStepLine;
    accept(static_cast<Token>(std::strtol(line.c_str() + generate::kTokenLine.size(), nullptr, 10)), generation,
           tokens);
    return true;
  };
  // A token takes a line, a step of the model, and at worst many steps of a draft model.
  constexpr int64_t kStepsForToken = 32;
  const int64_t most_tokens = std::ssize(prompt.tokens) + std::min<int64_t>(generation.most_new_tokens, INT32_MAX);
  const std::string request = generate::request_line({prompt, generation.most_new_tokens});
  generate::Continuation result =
      generate::parse_summary(runner_->ask(request, generate::kSummaryLine, kStepsForToken * most_tokens, is_step));
  result.tokens = tokens;
  if (!generation.on_logits) return result;
  const Bytes logits = runner_->fetch_logits(tokens.size() * facts_.vocabulary * sizeof(float));
  for (int64_t row = 0; row < std::ssize(tokens); ++row) generation.on_logits(read_logits(logits, row, 1));
  return result;
}

Tensor DeviceDecoder::logits_of(const Tokens& prompt, const Tokens& further) const {
  Tokens tokens = prompt;
  tokens.insert(tokens.end(), further.begin(), further.end());
  // ExecuTorch's runner must have room for an answer.
  device::TextJob job = job_for(tokens, std::ssize(tokens) + 1);
  // qnn_llama_runner dumps logits only without prefill_forward.
  if (device_.uses_executorch()) job.uses_prefill = false;
  job.scored_tail = std::ssize(further);
  job.logit_bytes = tokens.size() * facts_.vocabulary * sizeof(float);
  return read_logits(device_.run_text(files_of_model(pte_), job).logits, 0, std::ssize(tokens));
}

}  // namespace hexcast::api
