#pragma once

#include "hexcast/base/tensor.h"
#include "hexcast/generate/cache_order.h"

namespace hexcast::generate {

/// A float attention mask adds this value to the scores that it masks out.
inline constexpr float kMaskedScore = -65535;

/// A method's mask [1, 1, new tokens, columns], which is updated in place. The columns of the new tokens follow those
/// of the whole KV cache, however full the cache is.
class AttentionMask {
 public:
  static constexpr int64_t kNoWindow = INT32_MAX;

  /// A token attends to the last `window` positions of its own stream, its own included.
  AttentionMask(Tensor mask, int64_t window, int64_t streams);

  /// Sets the mask for a KV cache of so many entries. With one stream and an unchanged order, it writes only the
  /// elements that change.
  void update(int64_t past, const CacheOrder& order);

 private:
  /// The first entry of the KV cache that a row attends to.
  int64_t first_seen(int64_t row, int64_t past) const;
  void set_columns(int64_t row, int64_t begin, int64_t end, bool attends);
  void set_entries(int64_t row, int64_t begin, int64_t end, bool attends);
  void rewrite(int64_t past);

  Tensor mask_;
  int64_t rows_;
  int64_t columns_;
  int64_t window_;
  int64_t streams_;
  int64_t past_ = 0;
  CacheOrder order_;
};

}  // namespace hexcast::generate
