#pragma once

#include <cstddef>

// A template is a program from a stranger, so its depth and its work have limits, far above those of a real one.

namespace hexcast::jinja {

inline constexpr int kDeepest = 100;

/// One more level of brackets, blocks or macro calls, while it lives.
class Level {
 public:
  Level();
  ~Level();
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
};

/// For this thread's next template.
void reset_work();

/// Counts `count` pieces of `size` bytes as work. A large result is counted before it is made.
void count_bytes(size_t size, size_t count = 1);
/// Counts the making or visiting of so many values as work.
void count_items(size_t count);

}  // namespace hexcast::jinja
