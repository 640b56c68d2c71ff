#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace hexcast {

/// Runs `count` long jobs, at most `width` at once, and reports them as one task. Their warnings go to the caller's
/// context. After a failure or Ctrl-C, the other jobs are interrupted, and the first exception is rethrown.
void run_side_by_side(const std::string& task, size_t count, size_t width, const std::function<void(size_t)>& job);

}  // namespace hexcast
