#include "hexcast/quant/calibrate.h"

#include <map>

#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/statistics.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// Beyond this, a value stands for an infinity.
constexpr float kLargestReal = 1e30F;

bool is_weight(const Uses& uses, ValueId id) {
  const auto reads_as_weight = [&](const Node* reader) { return reader->is_product() && reader->inputs[0] != id; };
  return !uses.is_output(id) && std::ranges::all_of(uses.readers(id), reads_as_weight);
}

/// Gives masked tensors room below their other values, so that a masked score saturates low enough to vanish.
void make_room_for_masks(const Graph& graph, const Sharing& sharing, const std::vector<bool>& masked, const Grid& grid,
                         Ranges& ranges) {
  // A score this far below all others gets less than the last bit of the softmax.
  const double margin = std::log(static_cast<double>(grid.max)) + 4;
  double widest_scores = 0;
  std::vector<bool> is_scores(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId source = sharing.source[node.inputs[0]];
    if (node.as<Softmax>() == nullptr || !masked[source]) continue;
    is_scores[source] = true;
    widest_scores = std::max(widest_scores, ranges[source].max - ranges[source].min);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    // What is still to be added to the scores must pull even the highest of them that far down.
    if (masked[id]) ranges[id].min -= margin + (is_scores[id] ? 0 : widest_scores);
  }
}

}  // namespace

bool is_clamped(const Sharing& sharing, ValueId source) {
  return sharing.sole_consumer[source] != nullptr && sharing.sole_consumer[source]->as<Clamp>() != nullptr;
}

Ranges calibrate(const Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options) {
  const Uses uses(graph);
  passes::Masks masks = passes::find_masks(graph);
  const auto limit_of = [&](ValueId id) { return masks.feeds_softmax[id] ? -passes::Masks::kThreshold : kLargestReal; };
  Ranges ranges(graph.values.size());
  std::map<std::string, std::pair<ValueId, Statistics>> observed;
  std::set<std::string> names;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    if (value.type.dtype != DType::F32 || sharing.source[id] != id) continue;
    if (!value.data) {
      const bool needs_range =
          !is_clamped(sharing, id) || uses.producer(id) == nullptr || flow_of(uses.producer(id)->op) != Flow::Computes;
      if (needs_range) names.insert(value.name);
      observed.emplace(value.name, std::pair(id, Statistics(options.observer, limit_of(id))));
    } else if (!is_weight(uses, id)) {
      Statistics statistics(Observer::MinMax, limit_of(id));
      statistics.add_sample(value.data->values<float>());
      ranges[id] = statistics.range(options.scheme.activations);
    }
  }

  engine::Engine engine(passes::lay_out(graph), names);
  Progress progress("Calibrating", samples.count);
  for (size_t index = 0; index < samples.count; ++index) {
    engine.run(samples.read(index), [&](const std::string& name, const Tensor& tensor) {
      auto& [id, statistics] = observed.at(name);
      const std::span<const float> values = tensor.values<float>();
      statistics.add_sample(values);
      if (!masks.feeds_softmax[id] || masks.may_be_masked[id]) return;
      // A mask can also come in as an input.
      masks.may_be_masked[id] =
          std::ranges::any_of(values, [](float value) { return value < passes::Masks::kThreshold; });
    });
    progress.step();
  }
  for (const auto& [name, entry] : observed) ranges[entry.first] = entry.second.range(options.scheme.activations);
  make_room_for_masks(graph, sharing, masks.may_be_masked, options.scheme.activations, ranges);
  return ranges;
}

}  // namespace hexcast::quant
