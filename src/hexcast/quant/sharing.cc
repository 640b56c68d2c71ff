#include "hexcast/quant/sharing.h"

#include <numeric>
#include <ranges>

namespace hexcast::quant {
namespace {

using namespace ir;

/// No encoding holds an infinity or NaN, so a quantized test for one would find the largest value instead.
bool tests_for_special_values(const Graph& graph, const Node& node) {
  const auto* op = node.as<Binary>();
  if (op == nullptr || !op->function->gives_bool || graph.type(node.inputs[0]).dtype != DType::F32) return false;
  return node.inputs[0] == node.inputs[1] || std::ranges::any_of(node.inputs, [&](ValueId id) {
           const std::optional<Tensor>& data = graph.values[id].data;
           return data &&
                  std::ranges::any_of(data->values<float>(), [](float value) { return !(std::abs(value) < 1e30F); });
         });
}

}  // namespace

Sharing find_sharing(const Graph& graph) {
  const size_t count = graph.values.size();
  Sharing sharing = {std::vector<ValueId>(count), std::vector<const Node*>(count), std::vector<bool>(count)};
  const Uses uses(graph);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto is_float_reader = [&](const Node* reader) { return sharing.stays_float[reader->outputs[0]]; };
    const bool only_serves_tests =
        !uses.is_output(node.outputs[0]) && std::ranges::all_of(uses.readers(node.outputs[0]), is_float_reader);
    sharing.stays_float[node.outputs[0]] =
        tests_for_special_values(graph, node) || (node.applies(kAbs) && only_serves_tests);
  }

  std::iota(sharing.source.begin(), sharing.source.end(), 0);
  std::vector<int> consumers(count);
  for (const Node& node : graph.nodes) {
    // Indices from a top-k depend on all of its input, so it consumes as well as moves.
    const bool moves = flow_of(node.op) == Flow::Moves && !graph.is_constant(node.inputs[0]);
    if (moves) sharing.source[node.outputs[0]] = sharing.source[node.inputs[0]];
    if (moves && node.outputs.size() == 1) continue;
    for (const ValueId id : node.inputs) {
      const ValueId source = sharing.source[id];
      sharing.sole_consumer[source] = ++consumers[source] == 1 ? &node : nullptr;
    }
  }
  for (const ValueId id : graph.outputs) sharing.sole_consumer[sharing.source[id]] = nullptr;
  return sharing;
}

}  // namespace hexcast::quant
