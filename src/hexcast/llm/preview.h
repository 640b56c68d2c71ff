#pragma once

#include <functional>

#include "hexcast/base/tensor.h"

namespace hexcast::llm {

/// One form of a language model on the host engine, as a caller's own evaluation sees it.
class Preview {
 public:
  virtual ~Preview() = default;

  /// With what the tokenizer adds by itself, and no chat template.
  virtual std::vector<int32_t> encode(const std::string& text) const = 0;
  /// [tokens, vocabulary]
  virtual Tensor logits(const std::vector<int32_t>& tokens) = 0;
  /// The answer to a user's turn, always by the likeliest token.
  virtual std::string answer(const std::string& prompt, int64_t most_new_tokens) = 0;
};

/// It scores the float form, and then the quantized one.
struct OwnEvaluation {
  std::string name;
  std::function<double(Preview& model)> score;
};

}  // namespace hexcast::llm
