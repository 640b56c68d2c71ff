#pragma once

#include "hexcast/generate/attention_mask.h"
#include "hexcast/generate/images.h"
#include "hexcast/generate/kv_cache.h"
#include "hexcast/generate/logits.h"
#include "hexcast/generate/recurrent_state.h"

namespace hexcast::generate {

/// Feeds tokens to a model, and keeps its KV cache. A step allocates nothing, and writes only its new entries.
///
/// A recurrent state takes only the tokens that are certain. It lags behind after a draft or a rewind, and the next
/// step takes the missing tokens once more, ahead of the new ones.
class Decoder {
 public:
  struct Options {
    /// The size of the sliding window, or 0. With a window, the methods have a second mask, in which a token attends to
    /// only that many tokens, itself included.
    int64_t window = 0;
    /// The number of independent texts, which are interleaved token by token and do not attend to each other.
    int64_t streams = 1;
    /// Without these, eviction computes the entries that it keeps again.
    RopeFrequencies ropes = {};
    /// The number of positions that the methods take, if that exceeds the longest context.
    int64_t positions = 0;
    /// On an NPU, a wide step costs little more than a narrow one, and less than moving the KV cache. Its sums are of
    /// integers, so the order of the KV cache's entries does not change them.
    bool is_on_npu = false;
    /// Returns the one block of memory for the inputs of all methods.
    std::function<Bytes(size_t)> allocate = Bytes::allocate;
    /// If this is not null, the methods take the tokens of these images too.
    std::shared_ptr<ImageEmbeddings> images = nullptr;
  };

  /// The methods may differ in their width and their context. Each step uses the shortest context that has room.
  Decoder(std::vector<Method> methods, Options options);

  /// The longest context.
  int64_t capacity() const { return capacity_; }
  int64_t vocabulary() const { return methods_.front().method.vocabulary(); }
  /// The tokens in the KV cache.
  const Tokens& tokens() const { return tokens_; }

  /// Makes the images of a text known, before its tokens are fed.
  void show(const std::vector<Image>& images) const;

  /// Passes the logits [count, vocabulary] of each step to `take`.
  void feed(std::span<const Token> tokens, const std::function<void(const Tensor& logits)>& take);
  /// Returns the logits that follow the last token. There must be one.
  Logits feed(std::span<const Token> tokens);

  /// The most tokens that `step` takes now.
  int64_t widest_step() const;
  /// Whether any method takes several tokens.
  bool has_wide_method() const;
  /// Feeds the tokens in one call, and returns a row of logits for each. `is_speculating` tells that steps of several
  /// tokens and of one will alternate. All tokens but the first are a draft, which `rewind` takes back cheaply.
  Logits step(std::span<const Token> tokens, bool is_speculating = false);
  /// Moves the KV cache now, if a next step of one token would have to.
  void prepare_step(bool is_speculating);

  /// Keeps only the first `count` tokens.
  void rewind(size_t count);
  /// Removes `count` tokens that follow the first `sink` ones. They leave a gap in the positions, so that no entry of
  /// the KV cache has to change. The gap is closed when the positions run out.
  void evict(int64_t sink, int64_t count);
  /// Makes the positions consecutive, which rewrites the whole KV cache.
  void close_gap();

  void after_each_step(std::function<void()> callback) { after_step_ = std::move(callback); }

 private:
  struct BoundMethod {
    Method method;
    Tensor tokens = {};
    Tensor positions = {};
    Tensor last_kept = {};
    std::vector<AttentionMask> masks = {};
    Method::Step run = nullptr;
  };

  /// The last step's keys and values. They enter the KV cache once the next step's method is known, so that the cache
  /// moves only once, and the entries of rejected draft tokens are never written.
  struct Pending {
    std::span<const Tensor> entries = {};
    int64_t width = 0;
  };

  void bind_methods();
  void check_ropes() const;
  int64_t positions_left() const { return options_.positions - cache_.order().position_of(std::ssize(tokens_)); }
  /// The number of tokens that a step need not take again.
  int64_t known_count() const { return state_.exists() ? state_.count() : std::ssize(tokens_); }
  int64_t room_in(const Method& method) const;
  BoundMethod& method_for(int64_t count);
  BoundMethod& method_for_step(int64_t count, bool is_speculating);
  void prepare_for(int64_t count);
  void settle_cache(int64_t slots);
  void catch_up();
  Logits run(BoundMethod& bound, std::span<const Token> tokens, bool needs_logits, int64_t draft_count = 0);

  std::vector<BoundMethod> methods_;
  Options options_;
  PortCounts ports_;
  int64_t capacity_ = 0;
  /// The most slots that the KV cache of any method has.
  int64_t most_slots_ = 0;
  KvCache cache_;
  RecurrentState state_;
  Pending pending_;
  Tokens tokens_;
  /// The memory for the tokens that `catch_up` feeds again.
  Tokens lagging_;
  /// So many of the first tokens were fed before an eviction, and would get other entries if they were fed again.
  int64_t fixed_count_ = 0;
  std::function<void()> after_step_;
};

}  // namespace hexcast::generate
