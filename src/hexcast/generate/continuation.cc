#include "hexcast/generate/continuation.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"

namespace hexcast::generate {
namespace {

template <class Work>
auto timed(double& total_ms, const Work& work) {
  const double start = now_ms();
  auto result = work();
  total_ms += now_ms() - start;
  return result;
}

}  // namespace

void check_fit(const Tokens& prompt, int64_t most_tokens, int64_t capacity) {
  if (prompt.empty()) fail("the prompt is empty");
  const int64_t limit = std::min(most_tokens, capacity);
  if (std::ssize(prompt) >= limit) {
    fail("the prompt has {} and does not fit, with an answer, into {}; shorten it, or {}",
         count_of(prompt.size(), "token"), limit,
         limit < capacity ? "raise " + spelled("seq_len") : "build with a larger " + spelled("max_seq_len"));
  }
}

Continuation continue_prompt(Decoder& decoder, const Tokens& prompt, Sampler& sampler,
                             const GenerationOptions& generation) {
  check_fit(prompt, generation.most_tokens, decoder.capacity());
  const int64_t limit = std::min(generation.most_tokens, decoder.capacity());
  const size_t known = std::ranges::mismatch(prompt, decoder.tokens()).in1 - prompt.begin();
  decoder.rewind(std::min(known, prompt.size() - 1));
  const std::span<const Token> fresh = std::span(prompt).subspan(decoder.tokens().size());

  Continuation result;
  Timings& timings = result.timings = {.prompt_tokens = std::ssize(fresh), .start_ms = now_ms()};
  Tensor logits = timed(timings.model_ms, [&] { return decoder.feed(fresh); });
  timings.prompt_end_ms = now_ms();
  while (true) {
    if (generation.on_logits) generation.on_logits(logits);
    const Token token = timed(timings.sampling_ms, [&] { return sampler.draw(logits.values<float>()); });
    if (result.tokens.empty()) timings.first_token_ms = now_ms();
    result.tokens.push_back(token);
    if (generation.on_token) generation.on_token(token);
    if (generation.stop_tokens.contains(token)) break;
    result.is_cut = std::ssize(prompt) + std::ssize(result.tokens) == limit;
    if (result.is_cut) break;
    logits = timed(timings.model_ms, [&] { return decoder.feed({&token, 1}); });
    ++timings.generated_tokens;
  }
  timings.end_ms = now_ms();
  return result;
}

Tensor logits_of(Decoder& decoder, const Tokens& prompt, const Tokens& further) {
  std::vector<float> all;
  const int64_t rows = std::ssize(prompt) + std::ssize(further);
  Progress progress("Running the prompt", rows);
  const auto keep = [&](const Tensor& logits) {
    all.insert(all.end(), logits.values<float>().begin(), logits.values<float>().end());
    for (int64_t row = 0; row < logits.shape()[0]; ++row) progress.step();
  };
  decoder.rewind(0);
  decoder.feed(prompt, keep);
  for (const Token& token : further) decoder.feed({&token, 1}, keep);
  return Tensor::of({rows, std::ssize(all) / rows}, all);
}

}  // namespace hexcast::generate
