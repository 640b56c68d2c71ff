#include "hexcast/generate/answer.h"

#include "hexcast/base/error.h"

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

Answer answer(Decoder& decoder, const Language& language, const Tokens& prompt, Sampler& sampler,
              const AnswerOptions& options) {
  if (prompt.empty()) fail("the prompt is empty");
  const int64_t limit = std::min(options.most_tokens, decoder.capacity());
  if (std::ssize(prompt) >= limit) {
    fail("the prompt has {} and does not fit, with an answer, into {}; shorten it, or {}",
         count_of(prompt.size(), "token"), limit,
         limit < decoder.capacity() ? "raise --seq_len" : "build with a larger --max_seq_len");
  }
  const size_t known = std::ranges::mismatch(prompt, decoder.tokens()).in1 - prompt.begin();
  decoder.rewind(std::min(known, prompt.size() - 1));
  const std::span<const Token> fresh = std::span(prompt).subspan(decoder.tokens().size());

  Answer result;
  Timings& timings = result.timings = {.prompt_tokens = std::ssize(fresh), .start_ms = now_ms()};
  Tensor logits = timed(timings.model_ms, [&] { return decoder.feed(fresh); });
  timings.prompt_end_ms = now_ms();

  TextStream stream(language.tokenizer);
  const auto emit = [&](const std::string& text) {
    result.text += text;
    if (options.on_text && !text.empty()) options.on_text(text);
  };
  while (true) {
    if (options.on_logits) options.on_logits(logits);
    const Token token = timed(timings.sampling_ms, [&] { return sampler.draw(logits.values<float>()); });
    if (result.tokens.empty()) timings.first_token_ms = now_ms();
    result.tokens.push_back(token);
    if (language.stop_tokens.contains(token) && !options.ignores_stop_tokens) break;
    emit(stream.add(token));
    result.is_cut = std::ssize(prompt) + std::ssize(result.tokens) == limit;
    if (result.is_cut) break;
    logits = timed(timings.model_ms, [&] { return decoder.feed({&token, 1}); });
    ++timings.generated_tokens;
  }
  emit(stream.finish());
  timings.end_ms = now_ms();
  return result;
}

}  // namespace hexcast::generate
