#include "hexcast/quant/sharing.h"

#include <numeric>
#include <ranges>

#include "hexcast/passes/masks.h"

namespace hexcast::quant {
namespace {

using namespace ir;

bool has_steps(const Node& node) {
  return node.applies(kFloor) || node.applies(kCeil) || node.applies(kRound) || node.as<Cast>() != nullptr;
}

/// Marks the values around step functions, such as floor, where the least error in an integer changes the result a lot.
void find_whole_numbers(const Graph& graph, Sharing& sharing) {
  const auto mark = [&](ValueId id) { sharing.keeps_whole_numbers[sharing.source[id]] = true; };
  std::vector<bool> is_sensitive(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (has_steps(node)) mark(node.outputs[0]);
    const bool is_arithmetic = node.applies(kAdd) || node.applies(kSub) || node.applies(kMul) || node.applies(kDiv) ||
                               node.applies(kAbs) || node.applies(kNeg) || node.applies(kMax) || node.applies(kMin) ||
                               node.as<Clamp>() != nullptr || node.as<CumSum>() != nullptr ||
                               flow_of(node.op) != Flow::Computes;
    const bool compares = node.applies(kEqual) || node.applies(kNotEqual);
    if (!has_steps(node) && !compares && !(is_arithmetic && is_sensitive[node.outputs[0]])) continue;
    for (const ValueId id : node.inputs) {
      is_sensitive[id] = graph.type(id).dtype == DType::F32;
      mark(id);
    }
  }
}

}  // namespace

Sharing find_sharing(const Graph& graph, const passes::NodeSet& apart) {
  const size_t count = graph.values.size();
  Sharing sharing = {std::vector<ValueId>(count), std::vector<std::vector<const Node*>>(count),
                     std::vector<const Node*>(count), std::vector<bool>(count), std::vector<bool>(count)};
  const Uses uses(graph);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto is_float_reader = [&](const Node* reader) { return sharing.stays_float[reader->outputs[0]]; };
    const bool only_serves_tests =
        !uses.is_output(node.outputs[0]) && std::ranges::all_of(uses.readers(node.outputs[0]), is_float_reader);
    sharing.stays_float[node.outputs[0]] =
        passes::tests_for_special_values(graph, node) || (flow_of(node.op) == Flow::Moves && only_serves_tests);
  }

  std::iota(sharing.source.begin(), sharing.source.end(), 0);

  for (const Node& node : graph.nodes) {
    // Indices from a top-k depend on all of its input, so it consumes as well as moves.
    const bool moves = flow_of(node.op) == Flow::Moves && !graph.is_constant(node.inputs[0]) && !apart.contains(&node);
    if (moves) sharing.source[node.outputs[0]] = sharing.source[node.inputs[0]];
    if (moves && node.outputs.size() == 1) continue;
    for (const ValueId id : node.inputs) {
      const ValueId source = sharing.source[id];
      sharing.consumers[source].push_back(&node);
      sharing.sole_consumer[source] = sharing.consumers[source].size() == 1 ? &node : nullptr;
    }
  }
  for (const ValueId id : graph.outputs) sharing.sole_consumer[sharing.source[id]] = nullptr;
  find_whole_numbers(graph, sharing);
  return sharing;
}

}  // namespace hexcast::quant
