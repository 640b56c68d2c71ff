#pragma once

#include <cstdint>

namespace hexcast::bench {

/// What the whole process has asked of the C library so far. The program has one thread.
struct Counters {
  int64_t allocations = 0;
  /// The bytes of memcpy, memmove and memset.
  int64_t copied_bytes = 0;
};

Counters& counters();

}  // namespace hexcast::bench
