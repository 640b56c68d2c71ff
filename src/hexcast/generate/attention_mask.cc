#include "hexcast/generate/attention_mask.h"

#include <limits>

namespace hexcast::generate {
namespace {

template <class T>
T mask_value(bool attends) {
  if constexpr (std::is_integral_v<T>) {
    return attends ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
  } else {
    return T(attends ? 0 : kMaskedScore);
  }
}

}  // namespace

AttentionMask::AttentionMask(Tensor mask, int64_t window, int64_t streams)
    : mask_(std::move(mask)),
      rows_(mask_.shape()[mask_.rank() - 2]),
      columns_(mask_.shape().back()),
      window_(window),
      streams_(streams) {
  rewrite(0);
}

int64_t AttentionMask::first_seen(int64_t row, int64_t past) const {
  return std::clamp<int64_t>(order_.entry_from(order_.position_of(past + row) + 1 - window_), 0, past);
}

void AttentionMask::set_columns(int64_t row, int64_t begin, int64_t end, bool attends) {
  visit_dtype(mask_.dtype(), [&]<class T>(T) {
    std::fill_n(reinterpret_cast<T*>(mask_.mutable_data()) + row * columns_ + begin, end - begin,
                mask_value<T>(attends));
  });
}

void AttentionMask::set_entries(int64_t row, int64_t begin, int64_t end, bool attends) {
  order_.for_each_run(begin, end, [&](int64_t /*entry*/, int64_t slot, int64_t count) {
    set_columns(row, slot, slot + count, attends);
  });
}

void AttentionMask::rewrite(int64_t past) {
  for (int64_t row = 0; row < rows_; ++row) {
    set_columns(row, 0, columns_, false);
    for (int64_t seen = 0, slot = past + row; slot >= 0 && seen < window_; ++seen, slot -= streams_) {
      const int64_t column = slot < past ? slot : columns_ - rows_ + slot - past;
      set_columns(row, column, column + 1, true);
    }
  }
  past_ = past;
}

void AttentionMask::update(int64_t past, const CacheOrder& order) {
  if (streams_ > 1) return rewrite(past);
  if (order != order_) {
    rewrite(0);
    order_ = order;
  }
  for (int64_t row = 0; row < rows_; ++row) {
    const int64_t old_first = first_seen(row, past_);
    const int64_t first = first_seen(row, past);
    set_entries(row, old_first, std::min(first, past_), false);
    set_entries(row, std::max(past, old_first), past_, false);
    set_entries(row, first, std::min(old_first, past), true);
    set_entries(row, std::max(past_, first), past, true);
  }
  past_ = past;
}

}  // namespace hexcast::generate
