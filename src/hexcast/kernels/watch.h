#pragma once

#include <algorithm>
#include <limits>
#include <mutex>
#include <optional>
#include <utility>

#include "hexcast/kernels/pointwise.h"

namespace hexcast::kernels {

/// Gathers the extremes of a result's finite values. Each thread shows its part as soon as it has written it, so that
/// no second pass has to fetch the result from a farther cache.
class Watch {
 public:
  /// Takes in `rows` rows of `length` values each, which start `stride` apart.
  void see(const float* values, int64_t length, int64_t rows = 1, int64_t stride = 0) {
    const Extremes part = find_extremes(values, length, rows, stride, std::numeric_limits<float>::infinity());
    const std::scoped_lock lock(mutex_);
    seen_ = seen_ ? Extremes{std::min(seen_->min, part.min), std::max(seen_->max, part.max)} : part;
  }

  /// Returns the extremes of all values shown since the last call. A kernel shows its whole result or nothing.
  std::optional<Extremes> take() { return std::exchange(seen_, std::nullopt); }

 private:
  std::mutex mutex_;
  std::optional<Extremes> seen_;
};

}  // namespace hexcast::kernels
