#pragma once

#include <cstddef>

// A template is untrusted code, so its depth and its work have limits, far above what a real template needs.

namespace hexcast::jinja {

inline constexpr int kDeepest = 100;

/// A scope guard that counts one nesting level of brackets, blocks or macro calls.
class Level {
 public:
  Level();
  ~Level();
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
};

/// Resets the work counter for this thread's next template.
void reset_work();

/// Counts `count` pieces of `size` bytes as work. A large result is counted before it is made.
void count_bytes(size_t size, size_t count = 1);
/// Counts the making or visiting of `count` values as work.
void count_items(size_t count);

}  // namespace hexcast::jinja
