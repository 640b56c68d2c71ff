#include <map>
#include <unordered_map>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Returns, for each value, the first constant with the same type and contents, or else the value itself.
std::vector<ValueId> first_equal_constants(const Graph& graph) {
  // Only this many bytes are hashed, so that large weights that differ early are never read whole.
  constexpr size_t kHashed = 256;
  std::unordered_map<std::string_view, std::vector<ValueId>> by_start;
  std::vector<ValueId> first(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    first[id] = id;
    if (!graph.is_constant(id)) continue;
    const std::string_view bytes = graph.values[id].data->bytes().text();
    std::vector<ValueId>& candidates = by_start[bytes.substr(0, kHashed)];
    const auto equal = std::ranges::find_if(candidates, [&](ValueId other) {
      return graph.type(other) == graph.type(id) && graph.values[other].data->bytes().text() == bytes;
    });
    if (equal != candidates.end()) {
      first[id] = *equal;
    } else {
      candidates.push_back(id);
    }
  }
  return first;
}

/// Whether two nodes have the same op and unit. The CPU and fp16 give different results, but the unit does not matter
/// to a conversion or a change of layout.
bool run_alike(const Node& a, const Node& b) {
  const bool is_free = a.as<Requantize>() != nullptr || a.as<Transpose>() != nullptr || a.as<Reshape>() != nullptr;
  return a.op == b.op && (is_free || a.placement == b.placement);
}

}  // namespace

Graph merge_duplicates(const Graph& graph) {
  std::vector<ValueId> first = first_equal_constants(graph);
  Graph merged = graph;
  std::map<std::vector<ValueId>, std::vector<const Node*>> by_inputs;
  for (Node& node : merged.nodes) {
    for (ValueId& id : node.inputs) id = first[id];
    std::vector<const Node*>& candidates = by_inputs[node.inputs];
    const auto equal = std::ranges::find_if(candidates, [&](const Node* other) {
      return run_alike(*other, node) && graph.types(other->outputs) == graph.types(node.outputs);
    });
    if (equal == candidates.end()) {
      candidates.push_back(&node);
      continue;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) first[node.outputs[i]] = (*equal)->outputs[i];
  }
  for (ValueId& id : merged.outputs) id = first[id];
  return without_dead_code(merged);
}

}  // namespace hexcast::passes
