#pragma once

#include <cstdint>
#include <functional>

namespace hexcast {

/// Sets the size of the process's thread pool. 0 means one thread for each core that the process may use.
void set_thread_count(int count);
int thread_count();
/// How many threads a `parallel_for` would get now.
int threads_at_hand();

using RangeWork = std::function<void(int64_t begin, int64_t end)>;

/// Covers [0, count) with ranges of at most `grain` items, on all threads. The ranges do not depend on the number of
/// threads. A call made while the pool is busy, as from inside another, runs on the caller's thread.
void parallel_for(int64_t count, int64_t grain, const RangeWork& work);

/// From now on, this thread's `parallel_for`s leave the pool to the others.
void keep_off_the_pool();

/// The grain that makes a range worth a thread's while, for items of `cost` elements each.
int64_t grain_for(int64_t cost);

}  // namespace hexcast
