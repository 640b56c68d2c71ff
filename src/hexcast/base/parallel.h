#pragma once

#include <cstdint>
#include <functional>

namespace hexcast {

/// Returns the number of threads that the context allows.
int thread_count();
/// How many threads a `parallel_for` would get now.
int available_threads();

using RangeWork = std::function<void(int64_t begin, int64_t end)>;

/// Covers [0, count) with ranges of at most `grain` items, on all threads. The ranges do not depend on the number of
/// threads. Each calling thread has a pool of its own. A nested call runs on the caller's thread.
void parallel_for(int64_t count, int64_t grain, const RangeWork& work);

/// Returns a grain size that outweighs the threading overhead, for items of `cost` elements each.
int64_t grain_for(int64_t cost);

}  // namespace hexcast
