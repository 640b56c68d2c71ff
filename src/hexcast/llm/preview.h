#pragma once

#include <functional>

#include "hexcast/base/tensor.h"

namespace hexcast::llm {

/// One form of a language model on the host engine, as a caller's own evaluation sees it.
class Preview {
 public:
  virtual ~Preview() = default;

  /// Encodes a text with the tokens that the tokenizer adds by itself, such as BOS, and without a chat template.
  virtual std::vector<int32_t> encode(const std::string& text) const = 0;
  /// Returns the logits, as [tokens, vocabulary].
  virtual Tensor logits(const std::vector<int32_t>& tokens) = 0;
  /// Answers a user's message, with greedy decoding.
  virtual std::string answer(const std::string& prompt, int64_t most_new_tokens) = 0;
};

/// A caller's own evaluation. `score` is called on the float model, and then on the quantized one.
struct OwnEvaluation {
  std::string name;
  std::function<double(Preview& model)> score;
};

}  // namespace hexcast::llm
