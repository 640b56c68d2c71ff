#include "hexcast/pipeline/test_samples.h"

#include <map>
#include <numeric>

#include "hexcast/pipeline/extreme_samples.h"

// The budgets are amounts of work and not of time, so that a build gives the same files on every machine.

namespace hexcast::pipeline {
namespace {

constexpr double kMostQuickSamples = 512;

double work_of_sample(const ir::Graph& graph) {
  // Reading a sample can take longer than running it, as where a decoder takes its KV cache.
  constexpr double kWorkOfReading = 64;
  double input_size = 0;
  for (const ir::Type& type : graph.types(graph.inputs)) input_size += static_cast<double>(element_count(type.shape));
  return std::max({engine::work_of(graph), kWorkOfReading * input_size, 1.0});
}

/// Limits the number of samples, as their right answers all stay in memory.
size_t most_kept_answers(const ir::Graph& graph) {
  constexpr size_t kBudget = 1'000'000'000;
  size_t bytes = 1;
  for (const ir::ValueId id : graph.outputs) bytes += bytes_for(graph.type(id).dtype, graph.type(id).shape);
  return std::max<size_t>(kBudget / bytes, 8);
}

/// How many of the samples that are not measured are judged too.
size_t other_sample_count(const ir::Graph& graph, const Effort& effort) {
  constexpr double kBudgetOfTarget = 2e11;
  constexpr double kEnoughForTarget = 24;
  const double for_target = std::min(kBudgetOfTarget / work_of_sample(graph), kEnoughForTarget);
  return std::max(quick_sample_count(graph), effort.has_target ? static_cast<size_t>(for_target) : 0);
}

/// Chooses the compiled model's samples. Every second one is a measured sample, so that its figures cover those too.
std::vector<size_t> choose_compiled(const ir::Graph& graph, const Dataset& dataset, const std::vector<size_t>& all,
                                    size_t count) {
  if (count == 0) return {};
  if (count >= all.size()) return all;
  ExtremeSamples extremes(graph, dataset.samples);
  std::vector<size_t> chosen;
  while (chosen.size() < count) {
    const std::optional<size_t> measured = chosen.size() % 2 == 1 ? extremes.choose(dataset.measured) : std::nullopt;
    chosen.push_back(measured ? *measured : extremes.choose(all).value());
  }
  return chosen;
}

}  // namespace

size_t emulated_sample_count(const ir::Graph& graph) {
  constexpr double kBudget = 5e9;
  constexpr double kWorkOfNode = 1e6;
  const double work = engine::work_of(graph) + kWorkOfNode * static_cast<double>(graph.nodes.size());
  return static_cast<size_t>(std::clamp(kBudget / work, 2.0, kMostQuickSamples));
}

size_t quick_sample_count(const ir::Graph& graph) {
  constexpr double kBudget = 1e10;
  return static_cast<size_t>(std::min(kBudget / work_of_sample(graph), kMostQuickSamples));
}

std::vector<search::TestSample> choose_test_samples(const ir::Graph& graph, const Dataset& dataset,
                                                    const Effort& effort) {
  std::vector<size_t> all(dataset.samples.count);
  std::iota(all.begin(), all.end(), 0);
  const size_t most_measured = std::min(effort.measures_all ? SIZE_MAX : std::max<size_t>(quick_sample_count(graph), 2),
                                        most_kept_answers(graph));
  const size_t compiled_count =
      effort.is_on_device ? 0 : std::min(effort.compiled_count.value_or(emulated_sample_count(graph)), all.size());

  std::map<size_t, search::TestSample> tests;
  if (graph.initial_state.empty()) {
    std::vector<size_t> others;
    std::ranges::set_difference(all, dataset.measured, std::back_inserter(others));
    for (const size_t number : quant::spread(dataset.measured, most_measured)) tests[number] = {};
    for (const size_t number : quant::spread(others, other_sample_count(graph, effort))) tests[number] = {};
    for (const size_t number : choose_compiled(graph, dataset, all, compiled_count)) tests[number].is_compiled = true;
  } else {
    // Each sample's answer depends on all before it.
    for (size_t i = 0; i < std::max(most_measured, compiled_count) && dataset.first_of_list + i < all.size(); ++i)
      tests[dataset.first_of_list + i].is_compiled = i < compiled_count;
  }
  std::vector<search::TestSample> result;
  for (const auto& [number, test] : tests) {
    result.push_back({.number = number,
                      .is_measured = std::ranges::binary_search(dataset.measured, number),
                      .is_compiled = test.is_compiled || effort.is_on_device});
  }
  return result;
}

}  // namespace hexcast::pipeline
