#include "hexcast/generate/long_text.h"

namespace hexcast::generate {

int64_t LongText::kept_count() const {
  // The next prompt rewrites the whole KV cache after an eviction, so each one frees a quarter of what follows the
  // sink.
  return decoder_.capacity() - std::max<int64_t>((decoder_.capacity() - sink_) / 4, 1);
}

/// The count may exceed what the decoder holds. Those tokens are never fed.
void LongText::evict(int64_t count) {
  const int64_t held = std::ssize(decoder_.tokens());
  if (held < sink_) decoder_.feed(std::span(tokens_).subspan(held, sink_ - held));
  // The count comes first, so that the decoder holds a prefix of the remaining text even if a step is interrupted.
  evicted_ += count;
  decoder_.evict(sink_, std::min(count, std::ssize(decoder_.tokens()) - sink_));
}

Logits LongText::assign(std::span<const Token> tokens, int64_t sink_tokens, int64_t needed_tokens) {
  const int64_t count = std::ssize(tokens);
  const int64_t common = std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin();
  int64_t known = std::min(common, count - 1);
  if (evicted_ > 0 && (known < sink_ + evicted_ || count - evicted_ < needed_tokens)) {
    known = std::min(known, sink_);
    evicted_ = 0;
  }
  decoder_.rewind(known - evicted_);
  tokens_.resize(common);
  tokens_.insert(tokens_.end(), tokens.begin() + common, tokens.end());

  constexpr int64_t kLeastSink = 4;
  if (evicted_ == 0) sink_ = std::min(std::max(sink_tokens, kLeastSink), std::max<int64_t>(decoder_.capacity() - 2, 0));
  turn_start_ = count - std::max<int64_t>(needed_tokens - sink_tokens, 0);
  if (count - evicted_ > decoder_.capacity()) evict(count - evicted_ - std::max(kept_count(), needed_tokens));

  std::span<const Token> fresh = std::span(tokens_).subspan(decoder_.tokens().size() + evicted_);
  fed_ = std::ssize(fresh);
  if (fresh.size() > 2) {
    // A prompt moves the KV cache anyway, and its answer then has all spare positions.
    decoder_.close_gap();
  } else if (fresh.size() == 2) {
    // A draft model is often two tokens behind, which is too few to move the KV cache for a wide step.
    decoder_.feed(fresh.first(1));
    fresh = fresh.subspan(1);
  }
  return decoder_.feed(fresh);
}

void LongText::clear() {
  tokens_.clear();
  evicted_ = 0;
  decoder_.rewind(0);
}

void LongText::reserve_more(int64_t count) {
  tokens_.reserve(tokens_.size() + std::min(count, kMostReservedTokens) + decoder_.capacity());
}

int64_t LongText::make_room() {
  if (decoder_.widest_step() > 0) return decoder_.widest_step();
  const int64_t held = std::ssize(decoder_.tokens());
  const int64_t usual = held - std::min(kept_count(), held - 1);
  // The current turn stays whole while there are older tokens to evict.
  const int64_t older = turn_start_ - sink_ - evicted_;
  evict(older > 0 ? std::min(usual, older) : usual);
  return decoder_.widest_step();
}

Logits LongText::append(std::span<const Token> tokens, bool is_speculating) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  return decoder_.step(tokens, is_speculating);
}

void LongText::take_back(int64_t count) {
  tokens_.resize(tokens_.size() - count);
  decoder_.rewind(decoder_.tokens().size() - count);
}

}  // namespace hexcast::generate
