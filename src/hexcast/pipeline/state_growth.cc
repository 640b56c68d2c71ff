#include "hexcast/pipeline/state_growth.h"

#include <map>
#include <set>

#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {

std::optional<std::string> find_growing_state(const ir::Graph& graph, const quant::Samples& samples) {
  constexpr size_t kFewestCalls = 8;
  if (graph.initial_state.empty() || samples.count < kFewestCalls) return std::nullopt;
  std::map<std::string, std::vector<double>> peaks;
  std::set<std::string> names;
  for (const ir::ValueId id : std::span(graph.inputs).subspan(graph.user_input_count())) {
    if (graph.type(id).dtype == DType::F32) names.insert(graph.values[id].name);
  }
  engine::Engine engine(passes::lay_out(graph), names);
  samples.for_each("Watching the state", [&](const Tensors& sample) {
    engine.run(sample, [&](const std::string& name, const Tensor& state) {
      std::vector<double>& so_far = peaks[name];
      so_far.push_back(std::max(ir::range_of(state.values<float>()).magnitude(), so_far.empty() ? 0 : so_far.back()));
    });
  });
  for (const auto& [name, so_far] : peaks) {
    // A state that has settled reaches a new maximum now and then, but a state that drifts does so in most calls.
    const size_t half = so_far.size() / 2;
    size_t records = 0;
    for (size_t call = half; call < so_far.size(); ++call) records += so_far[call] > so_far[call - 1] ? 1 : 0;
    constexpr double kLeastGrowth = 1.25;
    if (3 * records > half && records > 3 && so_far.back() > kLeastGrowth * so_far[half - 1]) return name;
  }
  return std::nullopt;
}

}  // namespace hexcast::pipeline
