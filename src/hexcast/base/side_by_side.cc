#include "hexcast/base/side_by_side.h"

#include <list>

#include "hexcast/base/background_task.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"

namespace hexcast {

void run_side_by_side(const std::string& task, size_t count, size_t width, const std::function<void(size_t)>& job) {
  Progress progress(task, count);
  std::atomic<size_t> next = 0;
  std::atomic<size_t> finished = 0;
  const size_t worker_count = std::min(count, std::max<size_t>(width, 1));
  const int threads_of_each = std::max(thread_count() / std::max(static_cast<int>(worker_count), 1), 1);
  const auto take_jobs = [&] {
    Context own = without_progress();
    own.threads = threads_of_each;
    const ContextScope scope(own);
    for (size_t index = next++; index < count; index = next++, ++finished) {
      check_interrupt();
      job(index);
    }
  };
  std::list<BackgroundTask> workers;
  while (workers.size() < worker_count) workers.emplace_back(take_jobs);

  try {
    for (size_t shown = 0; !workers.empty();) {
      const std::chrono::milliseconds time = BackgroundTask::kBriefly / workers.size();
      for (auto worker = workers.begin(); worker != workers.end();)
        worker = worker->wait_for(time) ? workers.erase(worker) : std::next(worker);
      for (; shown < finished; ++shown) progress.step();
    }
  } catch (...) {
    // Each destructor waits for its worker, so all must hear first.
    for (BackgroundTask& worker : workers) worker.cancel();
    throw;
  }
}

}  // namespace hexcast
