#include "hexcast/base/background_task.h"

#include <utility>

#include "hexcast/base/interrupt.h"

namespace hexcast {

template <class... Arguments>
std::function<void(Arguments...)> BackgroundTask::deferred(const std::function<void(Arguments...)>& callback) {
  if (!callback) return nullptr;
  return [this, &callback](Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    calls_.emplace_back([&callback, arguments...] { callback(arguments...); });
  };
}

BackgroundTask::BackgroundTask(std::function<void()> work) {
  Context own = helper_context(context().threads);
  own.on_progress = deferred(context().on_progress);
  own.on_warning = deferred(context().on_warning);
  own.is_cancelled = [this] { return is_cancelled_.load(); };
  result_ = std::async(std::launch::async, [own = std::move(own), work = std::move(work)] {
    const ContextScope scope(own);
    work();
  });
}

bool BackgroundTask::wait_for(std::chrono::milliseconds time) {
  if (!result_.valid()) return true;
  const bool has_ended = result_.wait_for(time) == std::future_status::ready;
  // This check comes first, as Ctrl-C also ends child processes, whose work then fails.
  check_interrupt();
  std::unique_lock lock(mutex_);
  const std::vector<std::function<void()>> calls = std::exchange(calls_, {});
  lock.unlock();
  for (const std::function<void()>& call : calls) call();
  if (has_ended) result_.get();
  return has_ended;
}

void BackgroundTask::wait() {
  while (!wait_for(kBriefly)) continue;
}

}  // namespace hexcast
