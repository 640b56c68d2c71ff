#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Returns where the axis of a per-channel encoding ends up; empty if the op merges or splits it.
std::optional<int64_t> moved_axis(const Node& node, const Shape& shape, int64_t axis) {
  if (const auto* op = node.as<Transpose>()) return inverse(op->order)[axis];
  const Shape& target = node.as<Reshape>()->shape;
  for (int64_t i = 0; i < std::ssize(target); ++i) {
    if (target[i] == shape[axis] && element_count(target, 0, i) == element_count(shape, 0, axis)) return i;
  }
  return std::nullopt;
}

/// Reshapes or transposes the stored data, so that quantized integers stay as they are and a reshape copies nothing.
std::optional<Var> move_constant(const Node& node, Var constant, const Type& result) {
  Value value = constant.value();
  std::optional<Encoding>& encoding = value.type.encoding;
  if (encoding && encoding->axis) {
    encoding->axis = moved_axis(node, value.type.shape, *encoding->axis);
    if (!encoding->axis || result.encoding) return std::nullopt;
  } else if (encoding != result.encoding) {
    return std::nullopt;
  }
  value.type.shape = result.shape;
  value.data = node.as<Transpose>() != nullptr ? value.data->transposed(node.as<Transpose>()->order)
                                               : value.data->reshaped(result.shape);
  return constant.builder().add_value(value);
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Types types = graph.types(node.outputs);
    const bool is_empty = element_count(types[0].shape) == 0;
    if (!is_empty && !std::ranges::all_of(inputs, &Var::is_constant)) return {};
    if (!is_empty && (node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr)) {
      if (const std::optional<Var> moved = move_constant(node, inputs[0], types[0])) return *moved;
    }

    Tensors arguments;
    for (const Var input : is_empty ? Vars() : inputs) arguments.push_back(input.value().reals());
    Tensors results;
    for (const Type& type : types) results.emplace_back(type.dtype, type.shape);
    evaluate(node.op, arguments, results);
    Vars constants;
    for (size_t i = 0; i < results.size(); ++i)
      constants.push_back(inputs[0].builder().constant(results[i], types[i].encoding, ""));
    return constants;
  });
}

}  // namespace hexcast::passes
