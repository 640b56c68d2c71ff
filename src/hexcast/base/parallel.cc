#include "hexcast/base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace hexcast {
namespace {

class Job {
 public:
  Job(int64_t count, int64_t grain, const RangeWork& work) : count_(count), grain_(grain), work_(work) {}

  void take_ranges() {
    try {
      for (int64_t begin = next_.fetch_add(grain_); begin < count_; begin = next_.fetch_add(grain_)) {
        work_(begin, std::min(begin + grain_, count_));
      }
    } catch (...) {
      next_ = count_;
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  int64_t count_;
  int64_t grain_;
  const RangeWork& work_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class Pool {
 public:
  explicit Pool(int threads) {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this](const std::stop_token& stop) { help(stop); });
  }

  int size() const { return static_cast<int>(helpers_.size()) + 1; }

  /// The caller works too, and waits only for helpers that joined: one that never wakes delays nothing.
  void run(Job& job) {
    publish(&job);
    wake_.notify_all();
    job.take_ranges();
    publish(nullptr);
    while (joined_ > 0) std::this_thread::yield();
  }

 private:
  void publish(Job* job) {
    const std::scoped_lock lock(mutex_);
    job_ = job;
    if (job != nullptr) ++generation_;
  }

  void help(const std::stop_token& stop) {
    // The layers of a model follow each other faster than a sleeping thread wakes.
    constexpr auto kSpin = std::chrono::microseconds(100);
    uint64_t seen = 0;
    while (true) {
      const auto deadline = std::chrono::steady_clock::now() + kSpin;
      while (generation_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      std::unique_lock lock(mutex_);
      if (!wake_.wait(lock, stop, [&] { return generation_ != seen; })) return;
      seen = generation_;
      Job* job = job_;
      if (job == nullptr) continue;
      ++joined_;
      lock.unlock();
      job->take_ranges();
      --joined_;
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  Job* job_ = nullptr;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<int> joined_ = 0;
  std::vector<std::jthread> helpers_;  // Last, so that they end before what they use.
};

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::atomic<int> wanted_threads = 0;
std::atomic<bool> pool_busy = false;

}  // namespace

void set_thread_count(int count) { wanted_threads = count; }

int thread_count() {
  static const int cores = usable_cores();
  const int wanted = wanted_threads;
  return wanted > 0 ? wanted : cores;
}

void parallel_for(int64_t count, int64_t grain, const RangeWork& work) {
  Job job(count, grain, work);
  if (count <= grain || pool_busy.exchange(true)) {
    job.take_ranges();
  } else {
    static std::unique_ptr<Pool> pool;
    if (!pool || pool->size() != thread_count()) pool = std::make_unique<Pool>(thread_count());
    pool->run(job);
    pool_busy = false;
  }
  job.rethrow_failure();
}

int64_t grain_for(int64_t cost) {
  constexpr int64_t kElementsPerRange = 16384;
  return std::max<int64_t>(1, kElementsPerRange / std::max<int64_t>(1, cost));
}

}  // namespace hexcast
