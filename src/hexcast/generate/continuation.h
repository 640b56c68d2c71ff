#pragma once

#include <set>

#include "hexcast/generate/drafter.h"
#include "hexcast/generate/timings.h"

// The generation loop. It works on token ids alone.

namespace hexcast::generate {

struct GenerationOptions {
  int64_t most_new_tokens;
  std::set<Token> stop_tokens = {};
  /// Receives each token as it is sampled, including a stop token.
  std::function<void(Token)> on_token = nullptr;
  /// Receives the logits that each token is sampled from.
  std::function<void(const Tensor&)> on_logits = nullptr;
  /// The answer ends once this returns true. It is asked after each token.
  std::function<bool()> is_cancelled = nullptr;
};

struct Continuation {
  Tokens tokens;
  /// Whether the answer reached the token limit before a stop token.
  bool is_cut = false;
  bool is_cancelled = false;
  /// The calls of the model that gave the answer's tokens, of which the prompt's last call is the first.
  int64_t steps = 0;
  int64_t draft_steps = 0;
  /// How many tokens of the text the model no longer sees.
  int64_t evicted_tokens = 0;
  Timings timings;
};

/// Samples a token and adds it to the answer. Returns whether the answer goes on.
bool add_token(const Logits& row, Sampler& sampler, const GenerationOptions& options, Continuation& answer);

/// Writes answers with one model. Its KV cache lasts from one answer to the next, as a chat needs.
class Generator {
 public:
  /// With a drafter, each step verifies its guesses. The answer's tokens are those that plain decoding would sample.
  explicit Generator(Decoder decoder, std::optional<Drafter> drafter = std::nullopt);
  /// Drafts from n-grams, from a smaller model, from both, or not at all.
  static Generator with_drafts(Decoder decoder, bool uses_ngrams, std::optional<Decoder> draft);

  const Decoder& decoder() const { return text_.decoder(); }
  /// Calls back after each step of the model and of a draft model.
  void after_each_step(const std::function<void()>& callback);

  Continuation write(const Prompt& prompt, Sampler& sampler, const GenerationOptions& options);
  /// As the function below. The next answer starts from an empty KV cache.
  Tensor logits_of(const Tokens& prompt, const Tokens& further);

 private:
  LongText text_;
  std::optional<Drafter> drafter_;
};

/// Fails if a model that should speculate has no method for several tokens.
void require_prefill_method(bool has_one);

/// Returns one row of logits for each token. The `further` tokens are fed one at a time, as in decoding.
Tensor logits_of(Decoder& decoder, const Tokens& prompt, const Tokens& further);

}  // namespace hexcast::generate
