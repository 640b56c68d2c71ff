#pragma once

#include <set>

#include "hexcast/generate/decoder.h"
#include "hexcast/generate/sampler.h"
#include "hexcast/generate/timings.h"

// The generation loop. It works on token ids alone, so that a device's runner needs no tokenizer.

namespace hexcast::generate {

struct GenerationOptions {
  /// The token limit, for prompt and answer together.
  int64_t most_tokens;
  std::set<Token> stop_tokens = {};
  /// Receives each token as it is sampled, including a stop token.
  std::function<void(Token)> on_token = nullptr;
  /// Receives the logits that each token is sampled from.
  std::function<void(const Tensor&)> on_logits = nullptr;
};

struct Continuation {
  Tokens tokens;
  /// Whether the answer reached the token limit before a stop token.
  bool is_cut = false;
  Timings timings;
};

/// Fails unless the prompt leaves room for an answer.
void check_fit(const Tokens& prompt, int64_t most_tokens, int64_t capacity);

/// A prefix of the prompt that is in the KV cache already, as in a chat, is not computed again.
Continuation continue_prompt(Decoder& decoder, const Tokens& prompt, Sampler& sampler,
                             const GenerationOptions& generation);

/// Returns one row of logits for each token. The `further` tokens are fed one at a time, as in decoding.
Tensor logits_of(Decoder& decoder, const Tokens& prompt, const Tokens& further);

}  // namespace hexcast::generate
