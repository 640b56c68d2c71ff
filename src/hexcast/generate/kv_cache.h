#pragma once

#include "hexcast/generate/cache_order.h"
#include "hexcast/runtime/port.h"

namespace hexcast::generate {

/// For each block, the RoPE frequencies of its keys. A block without RoPE has none.
using RopeFrequencies = std::vector<std::vector<float>>;

/// The keys [1, heads, size, slots] and the values [1, heads, slots, size] of all blocks, in memory that all methods
/// read in place. Methods differ in their number of slots, so a change of method moves the entries. An unused slot
/// holds zeros or an evicted entry.
class KvCache {
 public:
  KvCache() = default;
  /// `ports` are a method's keys and then its values. Each has a buffer of zeros, of `bytes_needed` for the capacity.
  KvCache(std::span<const runtime::Port> ports, std::span<const Bytes> buffers);

  static size_t bytes_needed(const runtime::Port& port, bool holds_keys, int64_t capacity);

  /// The number of entries.
  int64_t size() const { return size_; }
  int64_t slots() const { return order_.slots; }
  const CacheOrder& order() const { return order_; }

  /// Moves the entries to where a method with so many slots reads them.
  void lay_out(int64_t slots);
  /// Adds the first `count` of the `width` entries in a step's new keys and values.
  void append(std::span<const Tensor> fresh, int64_t width, int64_t count);
  /// Keeps only the first entries.
  void truncate(int64_t size);
  /// Frees the slots of `count` entries that follow the sink, and moves nothing. If the positions have a gap already,
  /// the sink must be the same.
  void evict(int64_t sink, int64_t count);
  /// Moves each entry of the ring buffer to the slot of its own number.
  void straighten();
  /// Rotates the keys after the gap back, so that the positions are consecutive again.
  void close_gap(const RopeFrequencies& ropes);

 private:
  /// One tensor, seen as [rows, slots, bytes of an entry].
  struct Part {
    runtime::Port port;
    Bytes memory;
    int64_t rows;
    int64_t entry_bytes;
  };

  std::byte* entry(Part& part, int64_t row, int64_t slot) const {
    return part.memory.mutable_data() + (row * slots() + slot) * part.entry_bytes;
  }
  void clear_slots(Part& part, int64_t first, int64_t count) const;
  void rotate_back(Part& keys, std::span<const float> frequencies);

  std::vector<Part> parts_;
  /// Has room for the longest row.
  std::vector<std::byte> scratch_;
  CacheOrder order_;
  int64_t size_ = 0;
};

}  // namespace hexcast::generate
