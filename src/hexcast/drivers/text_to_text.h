#pragma once

#include "hexcast/drivers/encoder_decoder.h"
#include "hexcast/generate/continuation.h"

namespace hexcast::drivers {

inline constexpr const char* kTextToTextDescription = "text_to_text.json";
inline constexpr int kTextToTextVersion = 1;

/// A model such as T5. Its encoder takes a prompt's padded tokens and their mask, and its decoder writes the answer.
class TextToText {
 public:
  /// T5's decoder starts from the padding token.
  static constexpr generate::Token kStartToken = 0;

  explicit TextToText(EncoderDecoder model);

  /// The prompt and the answer each have room for so many tokens.
  int64_t capacity() const { return model_.input_shape().back(); }
  EncoderDecoder& model() { return model_; }
  const EncoderDecoder& model() const { return model_; }

  Tensors encoder_inputs(const generate::Tokens& prompt) const;
  generate::Continuation write(const generate::Prompt& prompt, generate::Sampler& sampler,
                               const generate::GenerationOptions& options);
  /// Returns a row for each token of the answer, with the logits that predict it (teacher forcing).
  Tensor logits_of(const generate::Tokens& prompt, const generate::Tokens& answer);

 private:
  EncoderDecoder model_;
};

bool has_encoder(const pte::Program& program);

}  // namespace hexcast::drivers
