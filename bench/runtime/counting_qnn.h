#pragma once

#include <cstdint>

// A library that passes each call on to Qualcomm's libraries, and counts the handles that they create and free.

namespace hexcast::bench {

struct HandleCounts {
  /// The folder of the real libraries. Set it before the first load.
  const char* folder = nullptr;
  int64_t created = 0;
  int64_t freed = 0;
};

HandleCounts& handle_counts();

}  // namespace hexcast::bench
