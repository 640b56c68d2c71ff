#include "hexcast/quant/headroom.h"

#include <cmath>
#include <ranges>

#include "hexcast/passes/whole_numbers.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// Returns how far each end moves out, as a share of the width. For 36 values, that is a little more than the whole
/// width. 8 bits cannot afford so blind a guess.
double tail_share(double value_count, const Grid& grid) {
  constexpr double kManyValues = 2000;
  return grid.bits() > 8 ? 0.28 * std::log(kManyValues / std::max(value_count, 1.0)) : 0;
}

/// Nothing bounds a layer's result on either side, unless both its input and its weights are positive.
bool is_signed_layer(const Graph& graph, const Node& node, const Range& input) {
  if (!node.is_matmul_or_conv() || !graph.is_constant(node.inputs[1])) return false;
  if (input.min < 0) return true;
  const Tensor weights = graph.values[node.inputs[1]].reals();
  return std::ranges::any_of(weights.values<float>(), [](float weight) { return weight < 0; });
}

bool is_affine(const Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId id) { return graph.is_constant(id); };
  return node.applies(kAdd) || node.applies(kSub) ||
         (node.applies(kMul) && std::ranges::any_of(node.inputs, is_constant)) ||
         (node.applies(kDiv) && is_constant(node.inputs[1]));
}

/// Returns, for each source, whether it is a layer's result, possibly scaled and shifted.
std::vector<bool> find_unbounded(const Graph& graph, const Sharing& sharing, const std::vector<Range>& seen) {
  std::vector<bool> is_unbounded(graph.values.size());
  const auto reads_unbounded = [&](ValueId input) -> bool { return is_unbounded[sharing.source[input]]; };
  for (const Node& node : graph.nodes) {
    const ValueId id = node.outputs[0];
    if (sharing.source[id] != id || graph.type(id).dtype != DType::F32) continue;
    is_unbounded[id] = is_signed_layer(graph, node, seen[sharing.source[node.inputs[0]]]) ||
                       (is_affine(graph, node) && std::ranges::any_of(node.inputs, reads_unbounded));
  }
  return is_unbounded;
}

double width_of(const Range& range) { return range.max - range.min; }

/// Returns by how many tail lengths each end moves out. If a tail is exponential, the logarithm leads to the highest of
/// `kEnoughValues`. The factor allows for a heavier tail and for a length that few samples gave; 16 bits afford more.
double tail_lengths(int64_t value_count, const Grid& grid) {
  return std::log(kEnoughValues / static_cast<double>(value_count)) * (grid.bits() > 8 ? 12 : 2);
}

/// Returns how far a function of one tensor goes at the ends of that tensor's range. Other ops have no result.
std::optional<Range> image_of(const Node& node, const Range& input) {
  if (node.op == Op(Softmax{})) return Range{0, 1};
  if (const auto* op = node.as<Clamp>()) {
    const auto clamped = [&](double end) { return std::min(std::max(end, op->min), op->max); };
    return Range{clamped(input.min), clamped(input.max)};
  }
  if (node.as<Unary>() == nullptr) return std::nullopt;
  Range image = {kInfinity, -kInfinity};
  for (const double end : {input.min, input.max}) {
    const double value = node.as<Unary>()->function->apply(end);
    // Zero may be a pole, which the true values never reach.
    if (end != 0 && !std::isnan(value)) image = hull(image, {value, value});
  }
  return image;
}

/// Returns by how many tail lengths `reach` goes beyond what was seen.
double lengths_in(const Range& reach, const Tails& tails) {
  const double seen = width_of(tails.reach(0));
  const double one_length = width_of(tails.reach(1)) - seen;
  return one_length > 0 ? (width_of(reach) - seen) / one_length : 0;
}

/// Estimates, in the graph's order, the range that each tensor would show on many more samples.
class PeakFinder {
 public:
  PeakFinder(const Graph& graph, const Sharing& sharing, const std::vector<Range>& seen,
             const std::map<ValueId, Tails>& tails)
      : graph_(graph), sharing_(sharing), tails_(tails), is_unbounded_(find_unbounded(graph, sharing, seen)) {}

  /// Returns the tensor's range. `producer` is null for an input of the graph.
  Range add(ValueId id, const Node* producer, double lengths) {
    const Range seen = tails_.at(id).reach(0);
    const Range reach = producer != nullptr ? reach_of(*producer, lengths) : tails_.at(id).reach(lengths);
    // This leaves 16 bits as fine as fp16 is at the largest value that was seen.
    constexpr double kMostGrowth = 32;
    const double limit = kMostGrowth * seen.magnitude();
    const bool may_change_sign = is_unbounded_[id] || sharing_.is_clamped(id);
    const double lowest = may_change_sign || seen.min < 0 ? -limit : 0;
    const double highest = may_change_sign || seen.max > 0 ? limit : 0;
    reaches_[id] = hull(seen, {std::max(reach.min, lowest), std::min(reach.max, highest)});
    return reaches_[id];
  }

 private:
  /// Returns the source of the node's one input that is no constant, if that has been added.
  std::optional<ValueId> sole_operand(const Node& node) const {
    const auto is_computed = [&](ValueId id) { return !graph_.is_constant(id); };
    if (std::ranges::count_if(node.inputs, is_computed) != 1) return std::nullopt;
    const ValueId source = sharing_.source[*std::ranges::find_if(node.inputs, is_computed)];
    return reaches_.contains(source) ? std::optional(source) : std::nullopt;
  }

  Range reach_of(const Node& node, double lengths) const {
    const Tails& own = tails_.at(node.outputs[0]);
    const std::optional<ValueId> input = sole_operand(node);
    if (!input) return own.reach(lengths);
    // The tail of a function's input tells more than that of its result, which an exp stretches and a ReLU hides.
    if (const std::optional<Range> image = image_of(node, reaches_.at(*input))) return *image;
    // A linear op passes a stretched tail on.
    const bool is_linear = is_affine(graph_, node) || node.is_matmul_or_conv();
    const double inherited = is_linear ? lengths_in(reaches_.at(*input), tails_.at(*input)) : 0;
    return own.reach(std::max(lengths, inherited));
  }

  const Graph& graph_;
  const Sharing& sharing_;
  const std::map<ValueId, Tails>& tails_;
  std::vector<bool> is_unbounded_;
  std::map<ValueId, Range> reaches_;
};

}  // namespace

Range with_headroom(Range range, const Node* producer) {
  return within_bounds({range.min * kHeadroom, range.max * kHeadroom}, producer);
}

Range within_bounds(Range range, const Node* producer) {
  Clamp bounds;
  if (producer != nullptr && producer->as<Clamp>() != nullptr) bounds = *producer->as<Clamp>();
  if (producer != nullptr && (producer->op == Op(Softmax{}) || producer->applies(kSigmoid))) bounds = {0, 1};
  return {std::max(range.min, std::min(bounds.min, 0.0)), std::min(range.max, std::max(bounds.max, 0.0))};
}

std::vector<bool> find_peaked_scores(const Graph& graph) {
  const auto seeks_peaks = [](const Node& node) {
    const auto* reduction = node.as<Reduce>();
    return node.applies(kSigmoid) || node.applies(kExp) || node.as<Softmax>() != nullptr ||
           node.traits().finds_indices || (reduction != nullptr && reduction->flow() == Flow::Moves);
  };
  std::vector<bool> precedes_product(graph.values.size());
  std::vector<bool> is_peaked(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const ValueId result = node.outputs[0];
    if (seeks_peaks(node) && !precedes_product[result]) is_peaked[result] = true;
    for (const ValueId id : node.inputs) {
      if (node.is_matmul_or_conv() || precedes_product[result]) precedes_product[id] = true;
      if (is_peaked[result] && !node.is_matmul_or_conv()) is_peaked[id] = true;
    }
  }
  return is_peaked;
}

void make_room_for_tails(const Graph& graph, const Sharing& sharing, const std::vector<Range>& seen,
                         size_t sample_count, const Grid& grid, std::vector<Range>& ranges) {
  const std::vector<bool> is_unbounded = find_unbounded(graph, sharing, seen);
  const std::vector<bool> is_peaked = find_peaked_scores(graph);
  const std::vector<bool> is_returned = passes::find_returned_floats(graph);
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const ValueId id = node.outputs[0];
    const double share = tail_share(static_cast<double>(element_count(graph.type(id).shape) * sample_count), grid);
    if (sharing.source[id] != id || graph.type(id).dtype != DType::F32) continue;
    const bool follows_unbounded =
        std::ranges::any_of(node.inputs, [&](ValueId input) { return is_unbounded[sharing.source[input]]; });
    if (node.applies(kSigmoid) && follows_unbounded && !sharing.is_clamped(id)) {
      // A score that is high at times may also be near 1, however many low ones were seen.
      constexpr double kHighScore = 0.25;
      const double reach = kSigmoid.apply(ranges[sharing.source[node.inputs[0]]].max);
      if (share > 0 || is_peaked[id]) ranges[id].max = std::max(ranges[id].max, reach);
      if (seen[id].max > kHighScore) ranges[id].max = 1;
    }
    // Among a detector's many low scores, each sample has only one highest.
    constexpr double kShareAbovePeaks = 0.25;
    if (is_unbounded[id] && is_peaked[id])
      ranges[id].max = std::max(ranges[id].max, seen[id].max + kShareAbovePeaks * (seen[id].max - seen[id].min));
    const Node* before = uses.producer(node.inputs[0]);
    const bool is_rectified_head = node.as<Clamp>() != nullptr && is_returned[id] && before != nullptr &&
                                   is_signed_layer(graph, *before, seen[sharing.source[before->inputs[0]]]);
    const bool is_rectified = is_rectified_head || (node.as<Clamp>() != nullptr && follows_unbounded);
    if (share <= 0 || !(is_unbounded[id] || is_rectified) || !(seen[id].min <= seen[id].max)) continue;
    const Clamp bounds = is_rectified ? *node.as<Clamp>() : Clamp();
    // A ReLU hides half of the layer's width, or more if it is mostly off.
    const double room = (is_rectified_head ? 2 : 1) * share * (seen[id].max - seen[id].min);
    ranges[id] =
        hull(ranges[id], {std::max(seen[id].min - room, bounds.min), std::min(seen[id].max + room, bounds.max)});
  }
}

void make_room_for_peaks(const Graph& graph, const Sharing& sharing, const std::vector<Range>& seen,
                         const std::map<ValueId, Tails>& tails, size_t sample_count, const Grid& grid,
                         std::vector<Range>& ranges) {
  PeakFinder finder(graph, sharing, seen, tails);
  const auto widen = [&](ValueId id, const Node* producer) {
    if (!tails.contains(id)) return;
    const int64_t value_count = element_count(graph.type(id).shape) * static_cast<int64_t>(sample_count);
    const Range reach = finder.add(id, producer, tail_lengths(value_count, grid));
    const bool takes_range_of_clamp = sharing.is_clamped(id) && width_of(seen[id]) == 0;
    // Large whole numbers need all of their 16 bits to stay exact.
    const bool needs_all_bits = sharing.keeps_whole_numbers[id] && grid.bits() > 8;
    if (!takes_range_of_clamp && !needs_all_bits) ranges[id] = hull(ranges[id], reach);
  };
  for (const ValueId id : graph.inputs) widen(id, nullptr);
  for (const Node& node : graph.nodes) widen(node.outputs[0], &node);
}

}  // namespace hexcast::quant
