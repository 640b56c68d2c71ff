#include "hexcast/drivers/text_generator.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/facts.h"

namespace hexcast::drivers {

TextGenerator TextGenerator::of_programs(const generate::Programs& programs, const runtime::Platform& platform,
                                         bool uses_ngrams, const std::function<generate::Decoder()>& open_draft) {
  if (has_encoder(programs.decoder)) {
    refuse_speculation_with_encoder(uses_ngrams || open_draft != nullptr);
    return TextGenerator(TextToText(EncoderDecoder::of_program(programs.decoder, platform)));
  }
  generate::Decoder decoder = generate::open_compiled(programs, platform);
  std::optional<generate::Decoder> draft;
  if (open_draft) draft = open_draft();
  return TextGenerator(generate::Generator::with_drafts(std::move(decoder), uses_ngrams, std::move(draft)));
}

generate::Conversation::Model TextGenerator::facts() const {
  if (const auto* model = std::get_if<TextToText>(&model_)) return facts_of(*model);
  const generate::Decoder& decoder = std::get<generate::Generator>(model_).decoder();
  return {decoder.capacity(), decoder.vocabulary()};
}

void TextGenerator::after_each_step(const std::function<void()>& callback) {
  if (auto* model = std::get_if<TextToText>(&model_)) return model->model().after_each_call(callback);
  std::get<generate::Generator>(model_).after_each_step(callback);
}

generate::Continuation TextGenerator::write(const generate::Prompt& prompt, generate::Sampler& sampler,
                                            const generate::GenerationOptions& options) {
  return std::visit([&](auto& model) { return model.write(prompt, sampler, options); }, model_);
}

Tensor TextGenerator::logits_of(const generate::Tokens& prompt, const generate::Tokens& further) {
  auto* generator = std::get_if<generate::Generator>(&model_);
  if (generator == nullptr) fail("a model with an encoder has no logits for its prompt");
  return generator->logits_of(prompt, further);
}

generate::Conversation::Model facts_of(const TextToText& model) {
  return {.capacity = model.capacity(), .vocabulary = model.model().vocabulary(), .has_encoder = true};
}

generate::DecoderFacts describe_language_model(const pte::Program& program) {
  if (!has_encoder(program)) return generate::describe_decoder(program);
  const pte::Method& encoder = find_method(program, kEncoderMethod);
  const pte::Method& decoder = find_method(program, kDecoderMethod);
  if (encoder.inputs.size() != 2 || decoder.outputs.empty()) fail("its encoder takes no tokens");
  const pte::Value& logits = decoder.values.at(decoder.outputs[0]);
  return {.context = element_count(encoder.values.at(encoder.inputs[0]).shape),
          .vocabulary = element_count(logits.shape),
          .logits_type = logits.dtype};
}

void refuse_speculation_with_encoder(bool is_wanted) {
  if (is_wanted) throw UsageError("a model with an encoder cannot speculate, as it decodes one token in a step");
}

}  // namespace hexcast::drivers
