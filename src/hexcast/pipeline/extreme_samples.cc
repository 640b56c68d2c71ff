#include "hexcast/pipeline/extreme_samples.h"

#include <map>

#include "hexcast/analysis/statistics.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {
namespace {

constexpr size_t kEndsOfTensor = 3;

/// Returns, for each sample, each tensor's maximum, and the negatives of its minimum and of its magnitude.
std::vector<std::vector<float>> find_ends(const ir::Graph& source, const quant::Samples& samples) {
  const ir::Graph graph = passes::lay_out(source);
  std::set<std::string> watched;
  for (const ir::ValueId id : graph.inputs) watched.insert(graph.values[id].name);
  for (const ir::Node& node : graph.nodes) {
    const bool makes_indices = node.as<ir::TopK>() != nullptr;
    if (flow_of(node.op) == ir::Flow::Computes || makes_indices) watched.insert(graph.values[node.outputs.back()].name);
  }
  std::map<std::string, size_t> places;
  for (const std::string& name : watched) places.emplace(name, kEndsOfTensor * places.size());

  engine::Engine engine(graph, watched);
  std::vector<std::vector<float>> ends;
  const auto observe = [&](const std::string& name, const Tensor& value) {
    const Tensor floats = value.to(DType::F32);
    const auto [lowest, highest] =
        engine.extremes() ? *engine.extremes()
                          : kernels::find_extremes(floats.values<float>(), std::numeric_limits<float>::infinity());
    if (lowest > highest) return;
    std::ranges::copy(std::array{highest, -lowest, -std::max(highest, -lowest)}, &ends.back()[places.at(name)]);
  };
  samples.for_each("Choosing samples", [&](const Tensors& sample) {
    ends.emplace_back(kEndsOfTensor * places.size());
    engine.run(sample, observe);
  });
  return ends;
}

}  // namespace

ExtremeSamples::ExtremeSamples(const ir::Graph& graph, const quant::Samples& samples)
    : excesses_(find_ends(graph, samples)), covered_(excesses_.at(0).size()), is_chosen_(samples.count) {
  for (size_t end = 0; end < covered_.size(); ++end) {
    std::vector<double> values;
    double largest = std::numeric_limits<float>::min();
    for (const std::vector<float>& sample : excesses_) {
      values.push_back(sample[end]);
      largest = std::max(largest, std::abs(values.back()));
    }
    const double median = analysis::median_of(values);
    for (std::vector<float>& sample : excesses_) sample[end] = static_cast<float>((sample[end] - median) / largest);
  }
}

std::optional<size_t> ExtremeSamples::choose(const std::vector<size_t>& candidates) {
  std::optional<size_t> best;
  double best_gain = -1;
  for (const size_t sample : candidates) {
    if (is_chosen_[sample]) continue;
    // A high power lets one far end count for more than many near ones.
    double gain = 0;
    for (size_t end = 0; end < covered_.size(); ++end) {
      const double beyond = std::max(excesses_[sample][end] - covered_[end], 0.0F);
      gain += beyond * beyond * beyond * beyond;
    }
    if (gain <= best_gain) continue;
    best = sample;
    best_gain = gain;
  }
  if (!best) return best;
  is_chosen_[*best] = true;
  for (size_t end = 0; end < covered_.size(); ++end) covered_[end] = std::max(covered_[end], excesses_[*best][end]);
  return best;
}

}  // namespace hexcast::pipeline
