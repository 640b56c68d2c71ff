#include "hexcast/generate/kv_cache.h"

#include <array>
#include <cmath>
#include <limits>

namespace hexcast::generate {
namespace {

AxisView around_slots(const runtime::Port& port, bool holds_keys) {
  return {port.shape, std::ssize(port.shape) - (holds_keys ? 1 : 2)};
}

/// Writes one element of each row into a column, as decoding does for each block's keys.
template <class Element>
void write_column(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows) {
  // Each row is in another cache line. Asking for several lines at once hides most of the wait.
  constexpr int64_t kAhead = 32;
  for (int64_t row = 0; row < rows; ++row) {
    if (row + kAhead < rows) __builtin_prefetch(to + (row + kAhead) * to_stride, 1);
    std::memcpy(to + row * to_stride, from + row * from_stride, sizeof(Element));
  }
}

template <class T>
T nearest(float value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) <= 2) {
    // Adding and subtracting this constant rounds to an integer, and needs no call of the C library.
    constexpr float kRounder = 0x1.8p23F;
    const auto rounded = static_cast<int32_t>(value + kRounder - kRounder);
    return static_cast<T>(
        std::min<int32_t>(std::max<int32_t>(rounded, std::numeric_limits<T>::min()), std::numeric_limits<T>::max()));
  } else {
    return T(value);
  }
}

/// Rotates the pairs (x[i], y[i]) back by an angle. Both rows have one scale, so only the zero point matters.
template <class T>
void rotate_pairs(T* x, T* y, int64_t count, double angle, float zero) {
  const auto cosine = static_cast<float>(std::cos(angle));
  const auto sine = static_cast<float>(std::sin(angle));
  const auto rotate = [&](T& one, T& other) {
    const float first = static_cast<float>(one) - zero;
    const float second = static_cast<float>(other) - zero;
    one = nearest<T>(first * cosine + second * sine + zero);
    other = nearest<T>(second * cosine - first * sine + zero);
  };
  // Compilers vectorize a loop of a fixed length over arrays that cannot overlap.
  constexpr int64_t kLanes = 32;
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    std::array<std::array<T, kLanes>, 2> rows;
    std::memcpy(rows[0].data(), x + done, sizeof rows[0]);
    std::memcpy(rows[1].data(), y + done, sizeof rows[1]);
    for (int64_t i = 0; i < kLanes; ++i) rotate(rows[0][i], rows[1][i]);
    std::memcpy(x + done, rows[0].data(), sizeof rows[0]);
    std::memcpy(y + done, rows[1].data(), sizeof rows[1]);
  }
  for (; done < count; ++done) rotate(x[done], y[done]);
}

}  // namespace

KvCache::KvCache(std::span<const runtime::Port> ports, std::span<const Bytes> buffers) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const AxisView view = around_slots(ports[i], i < ports.size() / 2);
    parts_.push_back({ports[i], buffers[i], view.outer, view.inner * static_cast<int64_t>(size_of(ports[i].dtype))});
    scratch_.resize(std::max(scratch_.size(), buffers[i].size() / view.outer));
  }
}

size_t KvCache::bytes_needed(const runtime::Port& port, bool holds_keys, int64_t capacity) {
  const AxisView view = around_slots(port, holds_keys);
  return bytes_for(port.dtype, {view.outer, capacity, view.inner});
}

void KvCache::lay_out(int64_t slots) {
  if (slots == order_.slots) return;
  straighten();
  const bool grows = slots > order_.slots;
  for (Part& part : parts_) {
    const int64_t used = size_ * part.entry_bytes;
    // Rows move in the order in which none overwrites a row that has not moved yet. The first row stays.
    for (int64_t step = 1; step < part.rows && used > 0; ++step) {
      const int64_t row = grows ? part.rows - step : step;
      std::byte* const from = entry(part, row, 0);
      std::byte* const to = part.memory.mutable_data() + row * slots * part.entry_bytes;
      std::memmove(to, from, used);
      const int64_t vacated = std::min<int64_t>(std::abs(to - from), used);
      std::memset(grows ? from : from + used - vacated, 0, vacated);
    }
  }
  order_.slots = slots;
}

void KvCache::append(std::span<const Tensor> fresh, int64_t width, int64_t count) {
  order_.for_each_run(size_, size_ + count, [&](int64_t first, int64_t slot, int64_t length) {
    for (size_t i = 0; i < parts_.size(); ++i) {
      Part& part = parts_[i];
      const std::byte* const from = fresh[i].bytes().data() + (first - size_) * part.entry_bytes;
      const int64_t from_stride = width * part.entry_bytes;
      const int64_t bytes = length * part.entry_bytes;
      if (bytes == 1 || bytes == 2) {
        const auto write = bytes == 1 ? write_column<uint8_t> : write_column<uint16_t>;
        write(from, from_stride, entry(part, 0, slot), slots() * part.entry_bytes, part.rows);
        continue;
      }
      for (int64_t row = 0; row < part.rows; ++row)
        std::memcpy(entry(part, row, slot), from + row * from_stride, bytes);
    }
  });
  size_ += count;
}

void KvCache::clear_slots(Part& part, int64_t first, int64_t count) const {
  for (int64_t row = 0; row < part.rows; ++row) std::memset(entry(part, row, first), 0, count * part.entry_bytes);
}

void KvCache::truncate(int64_t size) {
  order_.for_each_run(size, size_, [&](int64_t /*first*/, int64_t slot, int64_t count) {
    for (Part& part : parts_) clear_slots(part, slot, count);
  });
  size_ = std::min(size_, size);
}

void KvCache::evict(int64_t sink, int64_t count) {
  order_ = {slots(), sink, order_.shift + count, order_.gap + count};
  size_ -= count;
}

void KvCache::straighten() {
  if (order_.shift == 0) return;
  const int64_t first = std::min(order_.sink, size_);
  for (Part& part : parts_) {
    const int64_t bytes = part.entry_bytes;
    for (int64_t row = 0; row < part.rows; ++row) {
      order_.for_each_run(first, size_, [&](int64_t number, int64_t slot, int64_t count) {
        std::memcpy(&scratch_[number * bytes], entry(part, row, slot), count * bytes);
      });
      std::memcpy(entry(part, row, first), scratch_.data() + first * bytes, (size_ - first) * bytes);
    }
    clear_slots(part, size_, slots() - size_);
  }
  order_.shift = 0;
}

void KvCache::close_gap(const RopeFrequencies& ropes) {
  straighten();
  for (size_t block = 0; block < ropes.size() && size_ > order_.sink; ++block) rotate_back(parts_[block], ropes[block]);
  order_ = {.slots = slots()};
}

void KvCache::rotate_back(Part& keys, std::span<const float> frequencies) {
  const int64_t head_size = keys.port.shape[keys.port.shape.size() - 2];
  const int64_t half = std::ssize(frequencies);
  visit_dtype(keys.port.dtype, [&]<class T>(T) {
    const auto row_at = [&](int64_t row) { return reinterpret_cast<T*>(entry(keys, row, order_.sink)); };
    for (int64_t head = 0; head < keys.rows; head += head_size) {
      for (int64_t i = 0; i < half; ++i) {
        rotate_pairs(row_at(head + i), row_at(head + half + i), size_ - order_.sink,
                     static_cast<double>(order_.gap) * frequencies[i], static_cast<float>(keys.port.zero_point()));
      }
    }
  });
}

}  // namespace hexcast::generate
