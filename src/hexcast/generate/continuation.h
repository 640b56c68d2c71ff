#pragma once

#include <set>

#include "hexcast/generate/decoder.h"
#include "hexcast/generate/sampler.h"
#include "hexcast/generate/timings.h"

// From tokens to more tokens. It needs no tokenizer, so that a device's runner can do without one.

namespace hexcast::generate {

struct GenerationOptions {
  /// Of prompt and answer together.
  int64_t most_tokens;
  std::set<Token> stop_tokens = {};
  /// Gets each token as it is drawn, and a stop token too.
  std::function<void(Token)> on_token = nullptr;
  /// Gets the logits that each token is drawn from.
  std::function<void(const Tensor&)> on_logits = nullptr;
};

struct Continuation {
  Tokens tokens;
  /// Whether it ran out of room before the model had ended it.
  bool is_cut = false;
  Timings timings;
};

/// Fails unless the prompt leaves room for an answer.
void check_fit(const Tokens& prompt, int64_t most_tokens, int64_t capacity);

/// What the decoder holds of the prompt already, as in a chat, is not computed again.
Continuation continue_prompt(Decoder& decoder, const Tokens& prompt, Sampler& sampler,
                             const GenerationOptions& generation);

/// One row for each token. The further ones are fed singly, as in decoding.
Tensor logits_of(Decoder& decoder, const Tokens& prompt, const Tokens& further);

}  // namespace hexcast::generate
