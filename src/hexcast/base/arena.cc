#include "hexcast/base/arena.h"

#include <algorithm>
#include <numeric>

namespace hexcast {

ArenaPlan plan_arena(const std::vector<Lifetime>& buffers) {
  constexpr size_t kAlignment = 64;
  std::vector<size_t> largest_first(buffers.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](size_t index) { return buffers[index].size; });

  ArenaPlan plan = {std::vector<size_t>(buffers.size())};
  const auto offset_of = [&](size_t index) { return plan.offsets[index]; };
  const auto end_of = [&](size_t index) {
    return (plan.offsets[index] + buffers[index].size + kAlignment - 1) / kAlignment * kAlignment;
  };
  std::vector<size_t> placed;  // By offset.
  for (const size_t index : largest_first) {
    const Lifetime& buffer = buffers[index];
    size_t& offset = plan.offsets[index];
    for (const size_t other : placed) {
      if (buffers[other].last_step < buffer.first_step || buffer.last_step < buffers[other].first_step) continue;
      if (offset + buffer.size <= plan.offsets[other]) break;
      offset = std::max(offset, end_of(other));
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), index);
    plan.size = std::max(plan.size, end_of(index));
  }
  return plan;
}

}  // namespace hexcast
