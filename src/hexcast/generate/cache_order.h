#pragma once

#include <algorithm>
#include <cstdint>

namespace hexcast::generate {

/// Gives the slot and the RoPE position of each entry of a KV cache. Entries are counted from the oldest, and both
/// equal that count until an eviction. An eviction moves nothing: the slots after the attention sink become a ring
/// buffer, and the positions of the evicted tokens stay unused.
struct CacheOrder {
  int64_t slots = 0;
  /// The number of entries before the evicted ones.
  int64_t sink = 0;
  /// How many slots the ring buffer has advanced.
  int64_t shift = 0;
  /// The number of unused positions after the sink.
  int64_t gap = 0;

  bool operator==(const CacheOrder&) const = default;

  int64_t position_of(int64_t entry) const { return entry < sink ? entry : entry + gap; }
  /// The first entry that has this position or a later one.
  int64_t entry_from(int64_t position) const { return position < sink ? position : std::max(position - gap, sink); }

  /// Calls `take(entry, slot, count)` for each run of the entries [begin, end) that lies in adjacent slots.
  template <class Take>
  void for_each_run(int64_t begin, int64_t end, const Take& take) const {
    while (begin < end) {
      const bool is_in_ring = shift > 0 && begin >= sink;
      const int64_t slot = is_in_ring ? sink + (begin - sink + shift) % (slots - sink) : begin;
      const int64_t count = std::min(end - begin, (shift > 0 && !is_in_ring ? sink : slots) - slot);
      take(begin, slot, count);
      begin += count;
    }
  }
};

}  // namespace hexcast::generate
