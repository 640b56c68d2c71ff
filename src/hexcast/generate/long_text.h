#pragma once

#include "hexcast/generate/decoder.h"

namespace hexcast::generate {

/// Memory is reserved ahead for at most so many tokens of an answer.
inline constexpr int64_t kMostReservedTokens = 1 << 20;

/// The tokens that an answer follows.
struct Prompt {
  Tokens tokens;
  /// How many of the first tokens are never evicted. Attention needs a few of them as its sink.
  int64_t sink_tokens = 0;
  /// How many tokens the model must see at least: in a chat, those of the system message and of the last message.
  int64_t needed_tokens = 0;
  /// All images whose tokens are among `tokens`.
  std::vector<Image> images = {};
};

/// A text of any length in a decoder. Once the longest context is full, the decoder holds only the text's first tokens
/// and its latest ones, and the others are evicted.
class LongText {
 public:
  explicit LongText(Decoder decoder) : decoder_(std::move(decoder)) {}

  const Decoder& decoder() const { return decoder_; }
  Decoder& decoder() { return decoder_; }
  /// All tokens, the evicted ones too.
  const Tokens& tokens() const { return tokens_; }
  int64_t evicted_count() const { return evicted_; }
  /// The number of tokens that the last `assign` had to feed.
  int64_t fed_count() const { return fed_; }

  /// Replaces the text, and returns the logits that follow it. A prefix that is in the KV cache is not computed again.
  Logits assign(std::span<const Token> tokens, int64_t sink_tokens, int64_t needed_tokens);
  void clear();
  /// Avoids allocations until the text has grown by so many tokens.
  void reserve_more(int64_t count);

  /// Evicts if the context is full, and returns the most tokens that `append` takes now.
  int64_t make_room();
  /// Adds the tokens in one step, and returns a row of logits for each.
  Logits append(std::span<const Token> tokens, bool is_speculating = false);
  /// Removes tokens that the last `append` added.
  void take_back(int64_t count);

 private:
  /// The number of tokens that stay after an eviction.
  int64_t kept_count() const;
  void evict(int64_t count);

  Decoder decoder_;
  Tokens tokens_;
  int64_t sink_ = 0;
  /// Where the last message begins, among all tokens.
  int64_t turn_start_ = 0;
  int64_t evicted_ = 0;
  int64_t fed_ = 0;
};

}  // namespace hexcast::generate
