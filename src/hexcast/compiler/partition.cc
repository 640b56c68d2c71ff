#include <set>

#include "hexcast/compiler/placement.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

/// Segments alternate between the NPU and the CPU. Each node goes into the earliest segment that can run it.
std::vector<Segment> schedule(const Placement& placement, bool cpu_first) {
  std::vector<Segment> segments;
  std::vector<size_t> made_in(placement.graph.values.size());
  const auto is_cpu = [&](size_t segment) { return (segment % 2 == 0) == cpu_first; };
  for (size_t i = 0; i < placement.graph.nodes.size(); ++i) {
    const Node& node = placement.graph.nodes[i];
    size_t segment = 0;
    for (const ValueId id : node.inputs) segment = std::max(segment, made_in[id]);
    if (is_cpu(segment) != placement.on_cpu.contains(i)) ++segment;
    while (segments.size() <= segment) segments.push_back({is_cpu(segments.size())});
    segments[segment].nodes.push_back(&node);
    for (const ValueId id : node.outputs) made_in[id] = segment;
  }
  std::erase_if(segments, [](const Segment& segment) { return segment.nodes.empty(); });
  return segments;
}

}  // namespace

std::vector<Segment> partition(const Placement& placement) {
  const Graph& graph = placement.graph;
  const auto delegates = [](const std::vector<Segment>& segments) {
    return std::ranges::count(segments, false, &Segment::on_cpu);
  };
  std::vector<Segment> segments =
      std::ranges::min(schedule(placement, false), schedule(placement, true), {}, delegates);

  connect(graph, segments);
  return segments;
}

void connect(const Graph& graph, std::vector<Segment>& segments) {
  std::set<ValueId> crossing(graph.outputs.begin(), graph.outputs.end());
  for (Segment& segment : segments) {
    std::set<ValueId> known;
    for (const Node* node : segment.nodes) {
      for (const ValueId id : node->inputs) {
        if (!graph.is_constant(id) && known.insert(id).second) segment.inputs.push_back(id);
      }
      known.insert(node->outputs.begin(), node->outputs.end());
    }
    std::ranges::sort(segment.inputs);
    crossing.insert(segment.inputs.begin(), segment.inputs.end());
  }
  for (Segment& segment : segments) {
    for (const Node* node : segment.nodes) {
      std::ranges::copy_if(node->outputs, std::back_inserter(segment.outputs),
                           [&](ValueId id) { return crossing.contains(id); });
    }
  }
}

}  // namespace hexcast::compiler
