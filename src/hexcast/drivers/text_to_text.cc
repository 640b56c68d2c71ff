#include "hexcast/drivers/text_to_text.h"

#include "hexcast/base/error.h"

namespace hexcast::drivers {

TextToText::TextToText(EncoderDecoder model) : model_(std::move(model)) {
  if (!model_.has_source_mask()) fail("its encoder takes no tokens");
}

Tensors TextToText::encoder_inputs(const generate::Tokens& prompt) const {
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) > capacity()) fail("the prompt does not fit the context of {}", capacity());
  generate::Tokens tokens = prompt;
  std::vector<int32_t> mask(prompt.size(), 1);
  tokens.resize(capacity());
  mask.resize(capacity());
  return {Tensor::of(model_.input_shape(), tokens), Tensor::of(model_.input_shape(), mask)};
}

generate::Continuation TextToText::write(const generate::Prompt& prompt, generate::Sampler& sampler,
                                         const generate::GenerationOptions& given) {
  generate::GenerationOptions options = given;
  options.most_new_tokens = std::min(options.most_new_tokens, model_.context());
  generate::Continuation answer;
  generate::Timings& timings = answer.timings = {.prompt_tokens = std::ssize(prompt.tokens)};
  timings.start_ms = generate::now_ms();
  model_.encode(encoder_inputs(prompt.tokens));
  for (bool goes_on = true; goes_on; ++answer.steps) {
    const std::vector<float> logits = model_.step(answer.tokens.empty() ? kStartToken : answer.tokens.back());
    if (answer.tokens.empty()) timings.prompt_end_ms = generate::now_ms();
    goes_on = add_token(generate::Logits::of(Tensor::of({1, std::ssize(logits)}, logits)), sampler, options, answer);
  }
  timings.generated_tokens = std::ssize(answer.tokens) - 1;
  timings.end_ms = generate::now_ms();
  timings.model_ms = timings.end_ms - timings.start_ms - timings.sampling_ms;
  return answer;
}

Tensor TextToText::logits_of(const generate::Tokens& prompt, const generate::Tokens& answer) {
  model_.encode(encoder_inputs(prompt));
  std::vector<float> rows;
  for (size_t i = 0; i < answer.size(); ++i)
    std::ranges::copy(model_.step(i == 0 ? kStartToken : answer[i - 1]), std::back_inserter(rows));
  return Tensor::of({std::ssize(answer), model_.vocabulary()}, rows);
}

bool has_encoder(const pte::Program& program) {
  return std::ranges::count(program.methods, kEncoderMethod, &pte::Method::name) > 0;
}

}  // namespace hexcast::drivers
