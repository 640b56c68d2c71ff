#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::generate {

/// The state of a model's recurrent blocks, in memory that all methods read in place. A token cannot be taken out of
/// it, so it goes back only to a snapshot or to the start.
class RecurrentState {
 public:
  /// The buffers hold zeros. A model without recurrent blocks has none.
  explicit RecurrentState(std::span<const Bytes> buffers = {});

  bool exists() const { return !buffers_.empty(); }
  /// The number of tokens that the state has seen, without the evicted ones.
  int64_t count() const { return count_; }

  /// Copies in a step's new state, which has seen `tokens` more tokens.
  void advance(std::span<const Tensor> fresh, int64_t tokens);
  void take_snapshot();
  /// Goes back to the latest state that has seen at most `count` tokens.
  void rewind(int64_t count);
  /// Renumbers the tokens after `count` of them have left the KV cache. The state keeps what it learned from those.
  void evict(int64_t sink, int64_t count);

 private:
  std::vector<Bytes> buffers_;
  int64_t count_ = 0;
  std::vector<Bytes> snapshot_;
  /// 0 stands for the empty state, whatever `snapshot_` holds.
  int64_t snapshot_count_ = 0;
};

}  // namespace hexcast::generate
