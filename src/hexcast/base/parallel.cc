#include "hexcast/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "hexcast/base/context.h"
#include "hexcast/base/os.h"
#include "hexcast/base/shape.h"

namespace hexcast {
namespace {

/// Each thread starts on its own share of the ranges, and then steals from the other shares. From one layer of a model
/// to the next, a thread thus finds most of its part of a tensor in its own CPU cache.
class Job {
 public:
  Job(int64_t count, int64_t grain, const RangeWork& work, int threads)
      : count_(count), grain_(grain), work_(work), shares_(threads) {
    const int64_t ranges = divide_up(count, grain);
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].next = divide_up(ranges * thread, threads);
      shares_[thread].end = divide_up(ranges * (thread + 1), threads);
    }
  }

  void take_ranges(size_t thread) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(thread + i) % shares_.size()];
        for (int64_t range = share.next++; range < share.end && !failed_; range = share.next++) {
          work_(range * grain_, std::min((range + 1) * grain_, count_));
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  int64_t count_;
  int64_t grain_;
  const RangeWork& work_;
  std::vector<Share> shares_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class Pool {
 public:
  explicit Pool(int threads) {
    for (int thread = 1; thread < threads; ++thread) helpers_.emplace_back([this, thread] { help(thread); });
  }

  ~Pool() {
    is_ending_ = true;
    wake_helpers();
    for (std::thread& helper : helpers_) helper.join();
  }

  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  int size() const { return static_cast<int>(helpers_.size()) + 1; }

  /// The caller works too, and waits only for helpers that joined: one that never wakes delays nothing.
  void run(Job& job) {
    job_ = &job;
    wake_helpers();
    job.take_ranges(0);
    job_ = nullptr;
    while (joined_ > 0) std::this_thread::yield();
  }

 private:
  void wake_helpers() {
    ++generation_;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }

  void wait_for_change(uint64_t seen) {
    // The layers of a model follow each other faster than a sleeping thread wakes.
    constexpr auto kSpin = std::chrono::microseconds(500);
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (generation_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (generation_ != seen) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return generation_ != seen; });
    --sleepers_;
  }

  void help(size_t thread) {
    const ContextScope alone({.threads = 1});
    for (uint64_t seen = 0; !is_ending_;) {
      wait_for_change(seen);
      seen = generation_;
      // The helper joins before it reads `job_`, so that the job cannot end while the helper still uses it.
      ++joined_;
      if (Job* job = job_) job->take_ranges(thread);
      --joined_;
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> is_ending_ = false;
  std::vector<std::thread> helpers_;
};

thread_local bool pool_busy = false;
thread_local std::unique_ptr<Pool> own_pool;

/// A forked child lacks the pool's threads, so the pool's destructor would wait for them for ever.
void abandon_pool() {
  std::ignore = own_pool.release();
  pool_busy = false;
}

[[maybe_unused]] const bool kHasForkHandler = [] {
  os::call_after_fork(abandon_pool);
  return true;
}();

}  // namespace

int thread_count() {
  static const int cores = os::usable_cores();
  const int wanted = context().threads;
  return wanted > 0 ? wanted : cores;
}

int available_threads() { return pool_busy ? 1 : thread_count(); }

void parallel_for(int64_t count, int64_t grain, const RangeWork& work) {
  if (count <= grain || available_threads() == 1) {
    for (int64_t begin = 0; begin < count; begin += grain) work(begin, std::min(begin + grain, count));
    return;
  }
  if (!own_pool || own_pool->size() != thread_count()) own_pool = std::make_unique<Pool>(thread_count());
  Job job(count, grain, work, own_pool->size());
  pool_busy = true;
  own_pool->run(job);
  pool_busy = false;
  job.rethrow_failure();
}

int64_t grain_for(int64_t cost) {
  constexpr int64_t kElementsPerRange = 16384;
  return std::max<int64_t>(1, kElementsPerRange / std::max<int64_t>(1, cost));
}

}  // namespace hexcast
