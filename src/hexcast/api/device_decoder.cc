#include "hexcast/api/device_decoder.h"

#include "hexcast/api/open_model.h"

namespace hexcast::api {
namespace {

using generate::Token;
using generate::Tokens;

/// By this name qnn_llama_runner chooses its stop tokens, and whether it passes a second mask.
std::string family_of(const generate::Language& language, bool has_window) {
  const std::map<std::string, std::string> by_stop_token = {
      {"<end_of_turn>", "gemma"}, {"<|eot_id|>", "llama3"}, {"<|end|>", "phi_4_mini"}, {"<|im_end|>", "qwen3"}};
  std::string family = "llama2";
  for (const generate::Tokenizer::Added& added : language.tokenizer.added) {
    if (language.stop_tokens.contains(added.token) && by_stop_token.contains(added.text))
      family = by_stop_token.at(added.text);
  }
  if (has_window && family != "gemma")
    fail("qnn_llama_runner has a sliding window only for Gemma; leave {} out", spelled("build_folder"));
  return has_window ? "gemma3" : family;
}

/// The ids of a text that a runner wrote. They spell that text, but may not be the very ones that it drew.
Tokens tokens_of(const std::string& text, const generate::Tokenizer& tokenizer) {
  return tokenizer.encode(generate::Utf8Stream().add(text));
}

}  // namespace

DeviceDecoder::DeviceDecoder(device::Device& device, const Path& pte, const generate::Language& language,
                             const QnnOptions& qnn)
    : device_(device),
      pte_(pte),
      language_(language),
      program_(pte::read_pte(pte)),
      facts_(with_context(pte.string(), [&] { return generate::describe_decoder(program_); })) {
  device::Needs needs = sessions::needs_of(pte, program_, resolve(qnn));
  needs.is_language_model = true;
  device.prepare_for(needs);
}

device::TextJob DeviceDecoder::job_for(const Tokens& prompt, int64_t most_tokens) const {
  device::TextJob job = {prompt, facts_.is_hybrid, most_tokens};
  if (device_.uses_executorch()) {
    job.tokenizer = language_.tokenizer_file;
    job.family = family_of(language_, facts_.window > 0);
  }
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

generate::Continuation DeviceDecoder::write(const Tokens& prompt, const generate::GenerationOptions& generation,
                                            Sampling sampling) const {
  generate::check_fit(prompt, generation.most_tokens, capacity());
  device::TextJob job = job_for(prompt, generation.most_tokens);
  job.stop_tokens.assign(generation.stop_tokens.begin(), generation.stop_tokens.end());
  job.temperature = sampling.temperature;
  job.top_p = sampling.top_p;
  job.seed = sampling.seed;
  if (generation.on_logits) job.logit_bytes = generation.most_tokens * facts_.vocabulary * sizeof(float);
  if (device_.uses_executorch()) {
    if (generation.on_logits)
      throw UsageError(format("{} needs hexcast-run; leave {} out", spelled("save_logits"), spelled("build_folder")));
    if (sampling.temperature > 0) warn("qnn_llama_runner samples from unscaled logits, so it runs at --temperature 0");
    if (generation.stop_tokens.empty()) warn("qnn_llama_runner has no --ignore_eos, and stops at the answer's end");
  }

  generate::Continuation result;
  job.on_token = [&](Token token) {
    if (token < 0 || token >= facts_.vocabulary) fail("the runner gave the token {}, which the model lacks", token);
    result.tokens.push_back(token);
    generation.on_token(token);
  };
  const device::TextResults found = device_.run_text(pte_, job);
  std::ranges::for_each(tokens_of(found.text, language_.tokenizer), job.on_token);
  result.timings = generate::Timings::from_json(found.timings);
  result.is_cut = !result.tokens.empty() && !generation.stop_tokens.contains(result.tokens.back());
  for (int64_t row = 0; generation.on_logits && row < std::ssize(result.tokens); ++row)
    generation.on_logits(read_logits(found.logits, row, 1));
  return result;
}

Tensor DeviceDecoder::logits_of(const Tokens& prompt, const Tokens& further) const {
  Tokens tokens = prompt;
  tokens.insert(tokens.end(), further.begin(), further.end());
  // ExecuTorch's runner must have room for an answer.
  device::TextJob job = job_for(tokens, std::ssize(tokens) + 1);
  job.scored_tail = std::ssize(further);
  job.logit_bytes = tokens.size() * facts_.vocabulary * sizeof(float);
  return read_logits(device_.run_text(pte_, job).logits, 0, std::ssize(tokens));
}

}  // namespace hexcast::api
