#include "hexcast/base/side_by_side.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"

namespace hexcast {
namespace {

/// What the job threads report to the calling thread.
struct News {
  size_t finished = 0;
  std::vector<std::string> warnings = {};
  std::exception_ptr failure = nullptr;
};

class Mailbox {
 public:
  void post(const std::function<void(News&)>& add) {
    const std::scoped_lock lock(mutex_);
    add(news_);
    arrived_.notify_one();
  }

  /// Waits only briefly, so that the caller can check for Ctrl-C.
  News collect() {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, std::chrono::milliseconds(50), [&] { return news_.finished > 0 || news_.failure; });
    return std::exchange(news_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  News news_;
};

/// Threads that are asked to stop, and then joined, when they go out of scope. The NDK's libc++ has no std::jthread.
struct JobThreads {
  ~JobThreads() {
    must_stop = true;
    for (std::thread& thread : running) thread.join();
  }

  std::atomic<bool> must_stop = false;
  std::vector<std::thread> running;
};

}  // namespace

void run_side_by_side(const std::string& task, size_t count, size_t width, const std::function<void(size_t)>& job) {
  Progress progress(task, count);
  Mailbox mailbox;
  std::atomic<size_t> next = 0;
  const size_t job_threads = std::min(count, std::max<size_t>(width, 1));
  const Context shared = helper_context(std::max(thread_count() / std::max(static_cast<int>(job_threads), 1), 1));
  const auto take_jobs = [&](const std::atomic<bool>& must_stop) {
    Context own = shared;
    own.is_cancelled = [&] { return must_stop.load(); };
    own.on_warning = [&](const std::string& text) { mailbox.post([&](News& news) { news.warnings.push_back(text); }); };
    const ContextScope scope(own);
    try {
      for (size_t index = next++; index < count; index = next++) {
        check_interrupt();
        job(index);
        mailbox.post([](News& news) { ++news.finished; });
      }
    } catch (...) {
      mailbox.post([](News& news) { news.failure = news.failure ? news.failure : std::current_exception(); });
    }
  };
  JobThreads threads;
  while (threads.running.size() < job_threads) threads.running.emplace_back(take_jobs, std::cref(threads.must_stop));

  for (size_t finished = 0; finished < count;) {
    const News news = mailbox.collect();
    // This check comes first, as Ctrl-C also ends child processes, whose jobs then fail.
    check_interrupt();
    for (const std::string& text : news.warnings) warn(text);
    if (news.failure) std::rethrow_exception(news.failure);
    for (size_t i = 0; i < news.finished; ++i, ++finished) progress.step();
  }
}

}  // namespace hexcast
