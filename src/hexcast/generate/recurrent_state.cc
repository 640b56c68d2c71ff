#include "hexcast/generate/recurrent_state.h"

#include <cstring>

namespace hexcast::generate {

RecurrentState::RecurrentState(std::span<const Bytes> buffers) : buffers_(buffers.begin(), buffers.end()) {
  for (const Bytes& buffer : buffers_) snapshot_.push_back(Bytes::allocate(buffer.size()));
}

void RecurrentState::advance(std::span<const Tensor> fresh, int64_t tokens) {
  if (!exists() || tokens == 0) return;
  for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].copy_from(fresh[i].bytes());
  count_ += tokens;
}

void RecurrentState::take_snapshot() {
  if (snapshot_count_ == count_) return;
  for (size_t i = 0; i < buffers_.size(); ++i) snapshot_[i].copy_from(buffers_[i]);
  snapshot_count_ = count_;
}

void RecurrentState::rewind(int64_t count) {
  if (count >= count_) return;
  if (count < snapshot_count_) snapshot_count_ = 0;
  count_ = snapshot_count_;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (count_ > 0) {
      buffers_[i].copy_from(snapshot_[i]);
    } else {
      std::memset(buffers_[i].mutable_data(), 0, buffers_[i].size());
    }
  }
}

void RecurrentState::evict(int64_t sink, int64_t count) {
  if (!exists()) return;
  count_ -= count;
  // The next prompt is likelier to differ after this token than before the old snapshot.
  if (snapshot_count_ >= sink + count) {
    snapshot_count_ -= count;
  } else {
    snapshot_count_ = 0;
    take_snapshot();
  }
}

}  // namespace hexcast::generate
