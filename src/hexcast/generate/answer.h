#pragma once

#include "hexcast/generate/chat.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/generate/sampler.h"
#include "hexcast/generate/timings.h"

namespace hexcast::generate {

struct AnswerOptions {
  /// Of prompt and answer together.
  int64_t most_tokens;
  bool ignores_stop_tokens = false;
  /// Gets the text as it grows, in whole characters.
  std::function<void(const std::string&)> on_text = nullptr;
  /// Gets the logits that each token is drawn from.
  std::function<void(const Tensor&)> on_logits = nullptr;
};

struct Answer {
  std::string text;
  Tokens tokens;
  /// Whether it ran out of room before the model had ended it.
  bool is_cut = false;
  Timings timings;
};

/// What the decoder holds of the prompt already, as in a chat, is not computed again.
Answer answer(Decoder& decoder, const Language& language, const Tokens& prompt, Sampler& sampler,
              const AnswerOptions& options);

}  // namespace hexcast::generate
