#include "hexcast/base/arena.h"

#include <algorithm>
#include <numeric>

#include "hexcast/base/shape.h"

namespace hexcast {

ArenaPlan plan_arena(const std::vector<Lifetime>& buffers) {
  constexpr size_t kAlignment = 64;
  std::vector<size_t> largest_first(buffers.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](size_t index) { return buffers[index].size; });

  ArenaPlan plan = {std::vector<size_t>(buffers.size())};
  const auto offset_of = [&](size_t index) { return plan.offsets[index]; };
  const auto end_of = [&](size_t index) -> size_t {
    return round_up(plan.offsets[index] + buffers[index].size, kAlignment);
  };
  size_t steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last_step + 1);
  // For each step, this lists the placed buffers that are in use.
  std::vector<std::vector<size_t>> in_use(steps);
  for (const size_t index : largest_first) {
    const Lifetime& buffer = buffers[index];
    std::vector<size_t> rivals;
    for (size_t step = buffer.first_step; step <= buffer.last_step; ++step) {
      const auto is_new = [&](size_t other) { return step == buffer.first_step || step == buffers[other].first_step; };
      std::ranges::copy_if(in_use[step], std::back_inserter(rivals), is_new);
      in_use[step].push_back(index);
    }
    std::ranges::sort(rivals, {}, offset_of);
    size_t& offset = plan.offsets[index];
    for (const size_t other : rivals) {
      if (offset + buffer.size <= plan.offsets[other]) break;
      offset = std::max(offset, end_of(other));
    }
    plan.size = std::max(plan.size, end_of(index));
  }
  return plan;
}

}  // namespace hexcast
