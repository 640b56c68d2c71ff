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

bool add_token(const Logits& row, Sampler& sampler, const GenerationOptions& options, Continuation& answer) {
  if (options.on_logits) options.on_logits(row.reals());
  const Token token = timed(answer.timings.sampling_ms, [&] { return sampler.draw(row); });
  if (answer.tokens.empty()) answer.timings.first_token_ms = now_ms();
  answer.tokens.push_back(token);
  if (options.on_token) options.on_token(token);
  if (options.stop_tokens.contains(token)) return false;
  answer.is_cancelled = options.is_cancelled && options.is_cancelled();
  answer.is_cut = !answer.is_cancelled && std::ssize(answer.tokens) >= options.most_new_tokens;
  return !answer.is_cut && !answer.is_cancelled;
}

void require_prefill_method(bool has_one) {
  if (!has_one)
    fail("speculation verifies a draft with the method for prefill; build the model with {}",
         spelled("model_mode", "hybrid"));
}

Generator::Generator(Decoder decoder, std::optional<Drafter> drafter)
    : text_(std::move(decoder)), drafter_(std::move(drafter)) {
  if (drafter_) require_prefill_method(text_.decoder().has_wide_method());
}

Generator Generator::with_drafts(Decoder decoder, bool uses_ngrams, std::optional<Decoder> draft) {
  if (!uses_ngrams && !draft) return Generator(std::move(decoder));
  return Generator(std::move(decoder), Drafter(uses_ngrams, std::move(draft)));
}

void Generator::after_each_step(const std::function<void()>& callback) {
  text_.decoder().after_each_step(callback);
  if (drafter_ && drafter_->model() != nullptr) drafter_->model()->after_each_step(callback);
}

Continuation Generator::write(const Prompt& prompt, Sampler& sampler, const GenerationOptions& options) {
  if (prompt.tokens.empty()) fail("the prompt is empty");
  if (prompt.needed_tokens > decoder().capacity())
    fail("the prompt does not fit the context of {}", decoder().capacity());
  const bool is_speculating = drafter_.has_value();
  Continuation answer = {.steps = 1};
  Timings& timings = answer.timings = {.start_ms = now_ms()};
  const Logits first = timed(timings.model_ms, [&] {
    decoder().show(prompt.images);
    return text_.assign(prompt.tokens, prompt.sink_tokens, prompt.needed_tokens);
  });
  timings.prompt_tokens = text_.fed_count();

  // All memory is reserved here, so that the loop below allocates nothing.
  answer.tokens.reserve(std::clamp<int64_t>(options.most_new_tokens, 0, kMostReservedTokens));
  text_.reserve_more(options.most_new_tokens);
  Tokens step;
  step.reserve(decoder().capacity());
  if (drafter_) drafter_->begin(prompt, options.most_new_tokens);
  text_.decoder().prepare_step(is_speculating);
  timings.prompt_end_ms = now_ms();

  for (bool goes_on = add_token(first, sampler, options, answer); goes_on; ++answer.steps) {
    const int64_t width = std::min(text_.make_room(), options.most_new_tokens - std::ssize(answer.tokens));
    step.assign(1, answer.tokens.back());
    if (drafter_) drafter_->extend(text_.tokens(), width, step);
    // A guess may be the token of an image, or one that only the draft model has.
    step.erase(std::ranges::find_if(step, [&](Token token) { return token >= decoder().vocabulary(); }), step.end());
    const Logits logits = timed(timings.model_ms, [&] { return text_.append(step, is_speculating); });

    // Each token is sampled from the model's own logits. A guess that equals it only makes the next row valid too.
    int64_t valid_rows = 0;
    do {
      goes_on = add_token(logits.row(valid_rows++), sampler, options, answer);
    } while (goes_on && valid_rows < std::ssize(step) && step[valid_rows] == answer.tokens.back());
    text_.take_back(std::ssize(step) - valid_rows);
    if (drafter_) drafter_->learn(valid_rows - 1);
  }
  timings.generated_tokens = std::ssize(answer.tokens) - 1;
  timings.end_ms = now_ms();
  answer.draft_steps = drafter_ ? drafter_->model_steps() : 0;
  answer.evicted_tokens = text_.evicted_count();
  return answer;
}

Tensor Generator::logits_of(const Tokens& prompt, const Tokens& further) {
  text_.clear();
  return generate::logits_of(text_.decoder(), prompt, further);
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
