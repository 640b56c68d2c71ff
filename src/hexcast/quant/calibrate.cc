#include "hexcast/quant/calibrate.h"

#include <map>
#include <ranges>

#include "hexcast/engine/engine.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/float_regions.h"
#include "hexcast/quant/headroom.h"
#include "hexcast/quant/statistics.h"
#include "hexcast/quant/tune_ranges.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// A value beyond this magnitude stands for an infinity.
constexpr float kLargestReal = 1e30F;

bool is_weight(const Uses& uses, ValueId id) {
  const auto reads_as_weight = [&](const Node* reader) {
    return reader->is_matmul_or_conv() && reader->inputs[0] != id;
  };
  return !uses.is_output(id) && std::ranges::all_of(uses.readers(id), reads_as_weight);
}

/// Gives masked tensors room below their other values, so that a masked score saturates low enough to vanish.
void make_room_for_masks(const Graph& graph, const Sharing& sharing, const std::vector<bool>& masked, const Grid& grid,
                         std::vector<Range>& ranges) {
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
    // A mask that is yet to be added to the scores must pull even the highest score that far down.
    if (masked[id]) ranges[id].min -= margin + (is_scores[id] ? 0 : widest_scores);
  }
}

/// If a tensor's only reader is a sum before a clamp, returns the source of the sum's other addend.
std::optional<ValueId> other_addend(const Sharing& sharing, ValueId id) {
  const Node* reader = sharing.sole_consumer[id];
  if (reader == nullptr || !reader->applies(kAdd) || !sharing.is_clamped(reader->outputs[0])) return std::nullopt;
  return sharing.source[reader->inputs[sharing.source[reader->inputs[0]] == id ? 1 : 0]];
}

/// Returns the value below which a tensor's only reader gives the same result, or else minus infinity. That reader may
/// be a gate, or a sum before a ReLU, which the other addend can lift by no more than its peak.
double lowest_that_matters(const Sharing& sharing, ValueId id, const std::vector<Range>& ranges,
                           const std::vector<Range>& seen) {
  const Node* reader = sharing.sole_consumer[id];
  if (reader != nullptr && passes::is_gate(*reader)) return passes::kLowestGated;
  const std::optional<ValueId> other = other_addend(sharing, id);
  if (!other) return -kInfinity;
  const double peak = std::max(ranges[*other].max, seen[*other].max);
  return std::min(sharing.sole_consumer[reader->outputs[0]]->as<Clamp>()->min - peak, 0.0);
}

float limit_of(const passes::Masks& masks, ValueId id) {
  return masks.feeds_softmax[id] ? -passes::Masks::kThreshold : kLargestReal;
}

bool has_few_values(const Value& value, const Samples& samples) {
  const int64_t count = element_count(value.type.shape) * static_cast<int64_t>(samples.count);
  return count > 0 && count < kEnoughValues;
}

/// What calibration observed of one tensor that is not a constant.
struct Observation {
  ValueId id = 0;
  /// If the tensor is not watched, the clamp after it gives its range.
  bool is_watched = false;
  Statistics statistics = {};
  /// A mask can also come in as an input.
  bool was_masked = false;
  std::optional<Magnitudes> magnitudes = std::nullopt;
  /// Only a tensor with few values has tails. It has them even before a clamp.
  std::optional<Tails> tails = std::nullopt;
};

auto fields(Is<Observation> auto& x) {
  return std::tie(x.id, x.is_watched, x.statistics, x.was_masked, x.magnitudes, x.tails);
}

/// Runs the samples, and returns the observations sorted by tensor name.
std::vector<Observation> observe_tensors(const Graph& graph, const Sharing& sharing, const Samples& samples,
                                         const passes::Masks& masks, Observer observer, bool is_for_search,
                                         engine::Weights weights, const Listener& listener) {
  const Uses uses(graph);
  std::map<std::string, Observation> by_name;
  std::set<std::string> watched;
  const WatchList wanted = watch_list(graph, uses);
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    const bool is_wanted = wanted.magnitudes.contains(id) || wanted.ranges.contains(id);
    if (value.type.dtype != DType::F32 || (sharing.source[id] != id && !is_wanted) || value.data) continue;
    const bool is_watched = is_wanted || !sharing.is_clamped(id) || uses.producer(id) == nullptr ||
                            flow_of(uses.producer(id)->op) != Flow::Computes;
    const bool has_tails = is_for_search && has_few_values(value, samples);
    if (is_watched || has_tails) watched.insert(value.name);
    by_name[value.name] = {id, is_watched, Statistics(observer, limit_of(masks, id), is_for_search)};
    if (wanted.magnitudes.contains(id)) by_name[value.name].magnitudes.emplace();
    if (has_tails) by_name[value.name].tails.emplace();
  }
  engine::Engine engine(passes::lay_out(graph), watched, engine::Engine::Halves::Exact, weights);
  engine.show_layer_inputs(listener.take_input);
  const auto observe = [&](const std::string& name, const Tensor& tensor) {
    Observation& seen = by_name.at(name);
    const std::span<const float> values = tensor.values<float>();
    if (seen.tails) seen.tails->add_sample(values, limit_of(masks, seen.id));
    if (!seen.is_watched) return;
    seen.statistics.add_sample(values, engine.extremes());
    if (seen.magnitudes) seen.magnitudes->add(values);
    if (!masks.feeds_softmax[seen.id] || masks.may_be_masked[seen.id] || seen.was_masked) return;
    seen.was_masked = std::ranges::any_of(values, [](float value) { return value < passes::Masks::kThreshold; });
  };
  samples.for_each("Calibrating", [&](const Tensors& sample) {
    engine.run(sample, observe);
    listener.end_sample();
  });

  std::vector<Observation> observations;
  for (auto& [name, seen] : by_name) observations.push_back(std::move(seen));
  return observations;
}

Ranges ranges_of_constants(const Graph& graph, const Uses& uses, const Sharing& sharing, const passes::Masks& masks) {
  std::vector<Range> ranges(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    if (value.type.dtype != DType::F32 || sharing.source[id] != id || !value.data || is_weight(uses, id)) continue;
    Statistics statistics(Observer::MinMax, limit_of(masks, id));
    statistics.add_sample(value.data->values<float>());
    ranges[id] = statistics.extremes();
  }
  return {ranges, ranges};
}

}  // namespace

Ranges calibrate(const Graph& graph, const Sharing& sharing, const Samples& samples, const Options& options,
                 const Memo& memo, const Listener& listener) {
  const Uses uses(graph);
  passes::Masks masks = passes::find_masks(graph);
  const bool has_8_bits =
      options.mixes_activations() || options.scheme.activations != kUnsigned16 || !options.has_16_bit_operands();
  const Observer observer =
      options.observer.value_or(options.refine && has_8_bits ? Observer::Histogram : Observer::MinMax);
  const bool is_for_search = options.settings.mixed && !options.observer;
  const engine::Weights weights = weights_for_statistics(options);
  const std::vector<Observation> observations = memo.remember(
      Digest("observations").add(observer).add(is_for_search, weights),
      [&] { return observe_tensors(graph, sharing, samples, masks, observer, is_for_search, weights, listener); });

  Ranges ranges = ranges_of_constants(graph, uses, sharing, masks);
  const std::vector<bool> is_peaked = find_peaked_scores(graph);
  std::vector<Range> seen(graph.values.size());
  std::map<ValueId, Tails> all_tails;
  for (const auto& [id, is_watched, statistics, was_masked, magnitudes, tails] : observations) {
    if (tails) all_tails.emplace(id, *tails);
    seen[id] = statistics.extremes();
    if (was_masked) masks.may_be_masked[id] = true;
    if (magnitudes) ranges.magnitudes.emplace(id, *magnitudes);
    ranges.narrow[id] = is_peaked[id] && !options.observer ? statistics.extremes() : statistics.range(kUnsigned8);
    ranges.wide[id] = options.refine && !options.observer ? with_headroom(statistics.extremes(), uses.producer(id))
                                                          : statistics.range(kUnsigned16);
    if (!is_for_search || sharing.keeps_whole_numbers[id]) continue;
    // Where the samples' peaks differ much, a fresh one goes beyond the usual headroom.
    constexpr double kTailLengths = 12;
    ranges.wide[id] = hull(ranges.wide[id], within_bounds(statistics.tails().reach(kTailLengths), uses.producer(id)));
    ranges.narrow[id] = within_bounds(ranges.narrow[id], uses.producer(id));
  }
  if (is_for_search) make_room_for_tails(graph, sharing, seen, samples.count, kUnsigned8, ranges.narrow);
  if (options.refine && !options.observer)
    make_room_for_tails(graph, sharing, seen, samples.count, kUnsigned16, ranges.wide);
  make_room_for_peaks(graph, sharing, seen, all_tails, samples.count, kUnsigned8, ranges.narrow);
  make_room_for_peaks(graph, sharing, seen, all_tails, samples.count, kUnsigned16, ranges.wide);
  for (const Observation& observation : observations) {
    const ValueId id = observation.id;
    if (const std::optional<ValueId> other = other_addend(sharing, id))
      ranges.cut_addends[id] = {*other, ranges.wide[id].min};
    for (std::vector<Range>* all : {&ranges.narrow, &ranges.wide})
      (*all)[id].min = std::max((*all)[id].min, lowest_that_matters(sharing, id, *all, seen));
  }
  make_room_for_masks(graph, sharing, masks.may_be_masked, kUnsigned8, ranges.narrow);
  make_room_for_masks(graph, sharing, masks.may_be_masked, kUnsigned16, ranges.wide);
  // Ranges are not tuned for the search for a target, which gives the harmful tensors 16 bits instead.
  if (options.refine && !options.observer && !options.settings.mixed && options.scheme.activations == kUnsigned8) {
    std::vector<TunableRange> tunable;
    for (const auto& [id, is_watched, statistics, was_masked, magnitudes, tails] : observations) {
      if (!is_watched || uses.producer(id) == nullptr || sharing.source[id] != id || sharing.keeps_whole_numbers[id])
        continue;
      const bool is_cut = ranges.narrow[id].min <= lowest_that_matters(sharing, id, ranges.narrow, seen);
      const bool keeps_its_minimum = masks.may_be_masked[id] || is_cut;
      tunable.push_back({id, &ranges.narrow[id], statistics.extremes(), keeps_its_minimum});
    }
    ranges.narrow = memo.remember(Digest("tuned ranges").add(ranges.narrow), [&] {
      tune_ranges(graph, samples, tunable);
      return ranges.narrow;
    });
  }
  return ranges;
}

void widen_joins(const Graph& graph, const Sharing& sharing, std::vector<Range>& ranges) {
  const auto cover = [&](ValueId whole_id, ValueId part_id) {
    Range& whole = ranges[sharing.source[whole_id]];
    whole = hull(whole, ranges[sharing.source[part_id]]);
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (node.as<Concat>() != nullptr || (node.as<Where>() != nullptr && graph.is_constant(id)))
        cover(node.outputs[0], id);
    }
  }
  for (size_t i = 0; i < graph.initial_state.size(); ++i) {
    const ValueId before = graph.inputs[graph.user_input_count() + i];
    const ValueId after = graph.outputs[graph.user_output_count() + i];
    cover(before, after);
    cover(after, before);
  }
}

}  // namespace hexcast::quant
