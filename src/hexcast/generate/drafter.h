#pragma once

#include <optional>

#include "hexcast/generate/long_text.h"
#include "hexcast/generate/sampler.h"

namespace hexcast::generate {

/// Guesses the next tokens for speculative decoding. A wrong guess costs time, and never changes the answer.
class Drafter {
 public:
  /// The guesses come from n-grams of the text, from a smaller model with the same tokenizer, or from both.
  Drafter(bool uses_ngrams, std::optional<Decoder> model);

  /// Reads the prompt ahead, and reserves the memory for an answer of so many tokens.
  void begin(const Prompt& prompt, int64_t most_new_tokens);
  /// `step` holds the token that follows `text`. This appends guesses to it, until it has at most `most` tokens.
  void extend(const Tokens& text, int64_t most, Tokens& step);
  /// Tells how many of the last guesses were right.
  void learn(int64_t accepted);

  Decoder* model() { return model_ ? &model_->decoder() : nullptr; }
  /// The draft model's calls since `begin`.
  int64_t model_steps() const { return model_steps_; }

 private:
  bool is_readable(std::span<const Token> tokens);
  void ask_model(int64_t most, Tokens& step);

  bool uses_ngrams_;
  std::optional<LongText> model_;
  Sampler likeliest_ = Sampler(0, 1, 0);
  /// The text with the step's first token.
  Tokens text_;
  int64_t sink_tokens_ = 0;
  /// How many tokens the model guesses. This grows while it is right, and shrinks while it is wrong.
  int64_t model_length_ = 4;
  int64_t model_guessed_ = 0;
  int64_t model_steps_ = 0;
};

}  // namespace hexcast::generate
