#pragma once

#include "hexcast/drivers/text_to_text.h"
#include "hexcast/generate/compiled_decoder.h"
#include "hexcast/generate/conversation.h"

namespace hexcast::drivers {

/// Writes the answers of a compiled language model, whether it is a decoder alone or has an encoder too.
class TextGenerator {
 public:
  /// `open_draft` may be null. A model with an encoder cannot speculate.
  static TextGenerator of_programs(const generate::Programs& programs, const runtime::Platform& platform,
                                   bool uses_ngrams, const std::function<generate::Decoder()>& open_draft);

  generate::Conversation::Model facts() const;
  void after_each_step(const std::function<void()>& callback);
  generate::Continuation write(const generate::Prompt& prompt, generate::Sampler& sampler,
                               const generate::GenerationOptions& options);
  /// As generate::logits_of, for a decoder alone.
  Tensor logits_of(const generate::Tokens& prompt, const generate::Tokens& further);

 private:
  using Model = std::variant<generate::Generator, TextToText>;

  explicit TextGenerator(Model model) : model_(std::move(model)) {}

  Model model_;
};

generate::Conversation::Model facts_of(const TextToText& model);

/// As generate::describe_decoder, but for a model with an encoder too.
generate::DecoderFacts describe_language_model(const pte::Program& program);

void refuse_speculation_with_encoder(bool is_wanted);

}  // namespace hexcast::drivers
