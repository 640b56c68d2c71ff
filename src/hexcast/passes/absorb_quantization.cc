#include <ranges>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Returns, for each value, the encoding that a later quantize node gives it. Rounding commutes with moves and clamps.
std::vector<std::optional<Encoding>> coming_encodings(const Graph& graph) {
  const Uses uses(graph);
  std::vector<std::optional<Encoding>> coming(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const ValueId input = node.inputs[0];
    if (uses.sole_reader(input) != &node) continue;
    const bool only_moves = flow_of(node.op) == Flow::Moves && node.outputs.size() == 1;
    if (node.as<Requantize>() != nullptr) coming[input] = graph.type(node.outputs[0]).encoding;
    if (only_moves || node.as<Clamp>() != nullptr) coming[input] = coming[node.outputs[0]];
  }
  return coming;
}

/// Whether the op has quantized operands, and no float ones other than constants.
bool reads_only_quantized(const Vars& inputs) {
  const auto is_plain_float = [](Var x) { return is_float(x.dtype()) && !x.encoding() && !x.is_constant(); };
  const auto is_quantized = [](Var x) { return x.encoding().has_value(); };
  return std::ranges::none_of(inputs, is_plain_float) && std::ranges::any_of(inputs, is_quantized);
}

}  // namespace

Graph absorb_quantization(const Graph& graph) {
  const std::vector<std::optional<Encoding>> coming = coming_encodings(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<Encoding>& encoding = coming[node.outputs[0]];
    if (!encoding || node.placement != Unit::Any || graph.type(node.outputs[0]).encoding ||
        !reads_only_quantized(inputs))
      return {};
    const Vars outputs = inputs[0].builder().add_node(node.op, inputs);
    if (!outputs[0].encoding()) inputs[0].builder().set_encoding(outputs[0], encoding);
    return outputs;
  });
}

}  // namespace hexcast::passes
