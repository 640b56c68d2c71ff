#include <map>
#include <ranges>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Whether a part of the node's result can be computed without the rest.
bool is_separable(const Graph& graph, const Node& node, Part part) {
  // The NPU rounds float32 to fp16 in a slice, so no slice goes before a cast or a quantization, which read it exactly.
  if (node.as<Cast>() != nullptr || (node.as<Requantize>() != nullptr && !graph.type(node.inputs[0]).encoding))
    return false;
  if (is_elementwise(node.op)) return true;
  const bool works_on_rows = is_linear_layer(graph, node) || (node.traits().is_rowwise && node.outputs.size() == 1);
  return works_on_rows && part.axis < graph.type(node.outputs[0]).rank() - 1;
}

/// Returns the part of an input that a separable node reads for a part of its result;
/// empty if it reads the whole input.
std::optional<Part> part_read(const Graph& graph, const Node& node, size_t input, Part part) {
  if (input > 0 && !is_elementwise(node.op)) return std::nullopt;
  const Type& type = graph.type(node.inputs[input]);
  part.axis -= graph.type(node.outputs[0]).rank() - type.rank();
  const bool is_broadcast = part.axis < 0 || type.shape[part.axis] == 1;
  return is_broadcast ? std::nullopt : std::optional(part);
}

/// Maps a separable node's result to the part of it that is needed, if all its readers need the same part.
std::map<ValueId, Part> find_needed_parts(const Graph& graph) {
  // An entry is empty if the whole value is needed.
  std::map<ValueId, std::optional<Part>> needs;
  const auto need = [&](ValueId id, std::optional<Part> part) {
    const auto [known, is_first] = needs.emplace(id, part);
    if (!is_first && known->second != part) known->second.reset();
  };
  for (const ValueId id : graph.outputs) need(id, std::nullopt);

  std::map<ValueId, Part> parts;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const std::optional<Part> part = needs[node.outputs[0]];
    const bool shrinks = part && part->size > 0 && is_separable(graph, node, *part);
    if (shrinks) parts.emplace(node.outputs[0], *part);
    for (size_t i = 0; i < node.inputs.size(); ++i)
      need(node.inputs[i], shrinks ? part_read(graph, node, i, *part) : sliced_part(graph, node));
  }
  return parts;
}

}  // namespace

Graph hoist_slices(const Graph& graph) {
  const std::map<ValueId, Part> parts = find_needed_parts(graph);
  std::map<ValueId, Var> shrunk;
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (node.as<Slice>() != nullptr && shrunk.contains(node.inputs[0])) return shrunk.at(node.inputs[0]);
    const ValueId output = node.outputs[0];
    if (!parts.contains(output)) return {};

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shrunk.contains(node.inputs[i])) {
        inputs[i] = shrunk.at(node.inputs[i]);
      } else if (const std::optional<Part> part = part_read(graph, node, i, parts.at(output))) {
        inputs[i] = narrow(inputs[i], part->axis, part->begin, part->size);
      }
    }
    Builder& builder = inputs[0].builder();
    const Var result = builder.add(node.op, inputs);
    builder.set_encoding(result, graph.type(output).encoding);
    shrunk.emplace(output, result);
    // The original node loses its readers, and is removed as dead code.
    return {};
  });
}

}  // namespace hexcast::passes
