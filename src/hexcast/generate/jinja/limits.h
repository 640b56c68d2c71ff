#pragma once

#include "hexcast/generate/jinja/values.h"

// A template is a program from a stranger, so its depth and its work have limits, far above those of a real one.

namespace hexcast::jinja {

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

/// Counts so many bytes as work, before they are made.
void count_bytes(size_t bytes);
/// Counts the making of a value as work, by its size.
Value counted(Value value);

}  // namespace hexcast::jinja
