#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <vector>

#include "hexcast/base/context.h"

namespace hexcast {

/// Work on another thread. Its warnings and progress reach the caller's context on the caller's thread, while it waits.
class BackgroundTask {
 public:
  explicit BackgroundTask(std::function<void()> work);
  /// Cancels the work if it still runs, and waits for it to end.
  ~BackgroundTask() { cancel(); }
  BackgroundTask(const BackgroundTask&) = delete;
  BackgroundTask& operator=(const BackgroundTask&) = delete;

  /// Returns whether the work has ended within that time, and rethrows what it threw.
  bool wait_for(std::chrono::milliseconds time);
  void wait();
  /// Asks the work to stop, and returns at once.
  void cancel() { is_cancelled_ = true; }

  /// A caller waits no longer than this at a time, so that it can check for Ctrl-C.
  static constexpr std::chrono::milliseconds kBriefly{50};

 private:
  template <class... Arguments>
  std::function<void(Arguments...)> deferred(const std::function<void(Arguments...)>& callback);

  std::mutex mutex_;
  std::vector<std::function<void()>> calls_;
  std::atomic<bool> is_cancelled_ = false;
  /// This comes last, as its destructor waits for the thread that uses the others.
  std::future<void> result_;
};

}  // namespace hexcast
