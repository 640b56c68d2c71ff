#include "hexcast/search/recent_runs.h"

#include "hexcast/ir/equivalence.h"

namespace hexcast::search {

RecentRuns::Outputs* RecentRuns::outputs_of(const ir::Graph& graph, size_t sample_count) {
  constexpr size_t kMostRuns = 3;
  constexpr size_t kMostBytesOfRun = 50'000'000;
  size_t bytes = 0;
  for (const ir::Type& type : graph.types(graph.outputs)) bytes += sample_count * bytes_for(type.dtype, type.shape);
  if (!graph.is_quantized() || !graph.initial_state.empty() || bytes > kMostBytesOfRun) return nullptr;

  const auto known = std::ranges::find_if(runs_, [&](const auto& run) { return computes_the_same(run.first, graph); });
  if (known != runs_.end()) {
    runs_.splice(runs_.begin(), runs_, known);
  } else {
    runs_.emplace_front(graph, Outputs());
    if (runs_.size() > kMostRuns) runs_.pop_back();
  }
  return &runs_.front().second;
}

}  // namespace hexcast::search
