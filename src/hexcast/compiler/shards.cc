#include "hexcast/compiler/shards.h"

#include <cmath>
#include <set>

#include "hexcast/base/error.h"

namespace hexcast::compiler {
namespace {

/// A place where a shard could end.
struct CutPoint {
  std::string tensor;
  double weights_before = 0;
  /// The total element count of the tensors that would pass to a later shard.
  int64_t crossing = 0;
};

std::vector<CutPoint> list_cut_points(const ir::Graph& graph, const std::vector<Segment>& segments,
                                      const CutRules& rules) {
  std::map<ir::ValueId, size_t> reads_left;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.inputs) ++reads_left[id];
  }
  std::vector<CutPoint> points;
  CutPoint point;
  for (const Segment& segment : segments) {
    for (const ir::Node* node : segment.nodes) {
      const bool is_layer = weight_channel_axis(graph, *node) || node->traits().is_norm;
      if (rules.begins_with_layer && !is_layer && !points.empty()) points.pop_back();
      for (const ir::ValueId id : node->inputs) {
        if (!graph.is_constant(id) && --reads_left[id] == 0) point.crossing -= element_count(graph.type(id).shape);
      }
      for (const ir::ValueId id : node->outputs) point.crossing += element_count(graph.type(id).shape);
      if (segment.on_cpu) continue;
      point.tensor = graph.values[node->outputs[0]].name;
      point.weights_before += static_cast<double>(weight_bytes(graph, *node));
      points.push_back(point);
    }
  }
  return points;
}

}  // namespace

uint64_t weight_bytes(const ir::Graph& graph, const ir::Node& node) {
  uint64_t bytes = 0;
  for (const ir::ValueId id : node.inputs) bytes += graph.is_constant(id) ? graph.values[id].data->bytes().size() : 0;
  return bytes;
}

std::vector<std::string> choose_cuts(const ir::Graph& graph, const std::vector<Segment>& segments, int64_t part_count,
                                     CutRules rules) {
  if (part_count <= 1) return {};
  const std::vector<CutPoint> points = list_cut_points(graph, segments, rules);
  const double total = points.empty() ? 0 : points.back().weights_before;
  // Each part needs weights of its own.
  std::set<double> levels;
  for (const CutPoint& point : points) {
    if (point.weights_before > 0 && point.weights_before < total) levels.insert(point.weights_before);
  }
  if (std::ssize(levels) + 1 < part_count)
    fail("the model's layers allow at most {}; lower {}", count_of(levels.size() + 1, "part"), spelled(rules.option));

  std::vector<std::string> cuts;
  double done = 0;
  for (int64_t shards_left = part_count; shards_left > 1; --shards_left) {
    const double latest = *std::prev(levels.end(), shards_left - 1);
    const double share = (total - done) / static_cast<double>(shards_left);
    // Within a quarter of a shard from the even cut, the fewest crossing elements win.
    const auto badness = [&](const CutPoint& point) {
      const double distance = std::abs(point.weights_before - done - share);
      return std::tuple(std::max(distance, share / 4), point.crossing, distance);
    };
    const CutPoint* best = nullptr;
    for (const CutPoint& point : points) {
      if (point.weights_before <= done || point.weights_before > latest) continue;
      if (best == nullptr || badness(point) < badness(*best)) best = &point;
    }
    cuts.push_back(best->tensor);
    done = best->weights_before;
  }
  return cuts;
}

std::vector<Segment> cut_into_shards(const ir::Graph& graph, const std::vector<Segment>& segments,
                                     const std::vector<std::string>& cuts) {
  std::vector<Segment> shards;
  size_t found = 0;
  for (const Segment& segment : segments) {
    shards.push_back({segment.on_cpu});
    for (const ir::Node* node : segment.nodes) {
      shards.back().nodes.push_back(node);
      if (std::ranges::count(cuts, graph.values[node->outputs[0]].name) == 0) continue;
      ++found;
      if (!segment.on_cpu && node != segment.nodes.back()) shards.push_back({false});
    }
  }
  if (found != cuts.size()) fail("internal error: a tensor to cut at is gone");
  connect(graph, shards);
  return shards;
}

}  // namespace hexcast::compiler
