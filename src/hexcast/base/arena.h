#pragma once

#include <cstddef>
#include <vector>

namespace hexcast {

/// A buffer that is in use from one step to another, both included.
struct Lifetime {
  size_t size = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct ArenaPlan {
  std::vector<size_t> offsets;
  size_t size = 0;
};

/// Places buffers, each aligned to 64 bytes, so that two that are in use at the same step never overlap.
ArenaPlan plan_arena(const std::vector<Lifetime>& buffers);

}  // namespace hexcast
