#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace hexcast {

/// Runs `count` long jobs, at most `width` at once, and reports them as one task. The caller's listener hears their
/// warnings. After a failure or Ctrl-C, the others are interrupted, and the first cause is thrown.
void run_side_by_side(const std::string& task, size_t count, size_t width, const std::function<void(size_t)>& job);

/// In bytes: that of the machine, or less in a container.
uint64_t usable_memory();

}  // namespace hexcast
