#include "hexcast/quant/headroom.h"

#include <cmath>
#include <ranges>

#include "hexcast/passes/whole_numbers.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// Returns how far each end moves out, as a share of the width. For 36 normally distributed values, the range then
/// spans ±4.5 standard deviations.
double tail_share(double value_count, const Grid& grid) {
  constexpr double kManyValues = 2000;
  return std::log(kManyValues / std::max(value_count, 1.0)) * (grid.bits() > 8 ? 0.28 : 0.14);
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

}  // namespace

double headroom_for(double value_count) {
  constexpr double kManyValues = 2e4;
  return std::min(1 + 0.15 * std::log(kManyValues / std::max(value_count, 1.0)), kHeadroom);
}

Range with_headroom(Range range, const Node* producer, double factor) {
  Clamp bounds;
  if (producer != nullptr && producer->as<Clamp>() != nullptr) bounds = *producer->as<Clamp>();
  if (producer != nullptr && (producer->op == Op(Softmax{}) || producer->applies(kSigmoid))) bounds = {0, 1};
  return {std::max(range.min * factor, std::min(bounds.min, 0.0)),
          std::min(range.max * factor, std::max(bounds.max, 0.0))};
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
  // For each source: whether it is a layer's result, possibly scaled and shifted.
  std::vector<bool> is_unbounded(graph.values.size());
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
    is_unbounded[id] = is_signed_layer(graph, node, seen[sharing.source[node.inputs[0]]]) ||
                       (is_affine(graph, node) && follows_unbounded);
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

}  // namespace hexcast::quant
