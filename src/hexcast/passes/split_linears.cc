#include <map>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Empty unless the node is a slice that takes one stretch of one axis.
std::optional<Part> sliced_part(const Graph& graph, const Node& node) {
  const auto* op = node.as<Slice>();
  const Type& whole = graph.type(node.inputs[0]);
  if (op == nullptr || op->step != Ints(whole.rank(), 1) || whole.encoding != graph.type(node.outputs[0]).encoding)
    return std::nullopt;
  for (int64_t axis = 0; axis < whole.rank(); ++axis) {
    if (op->size == with_item(whole.shape, axis, op->size[axis])) return Part{axis, op->begin[axis], op->size[axis]};
  }
  return std::nullopt;
}

/// Whether a value comes from a linear layer, and is only cut up, so that its pieces together are no more work.
bool is_cut_linear(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* source = private_source(graph, uses, id);
  if (source == nullptr || !is_linear_layer(graph, *source) || !graph.is_constant(source->inputs.back()) ||
      source->origin->unit == Origin::Unit::Cpu || uses.is_output(id)) {
    return false;
  }
  int64_t taken = 0;
  for (const Node* reader : uses.readers(id)) {
    if (!sliced_part(graph, *reader) ||
        sliced_part(graph, *reader)->axis != sliced_part(graph, *uses.readers(id)[0])->axis)
      return false;
    taken += element_count(graph.type(reader->outputs[0]).shape);
  }
  return taken <= element_count(graph.type(id).shape);
}

/// Some output channels of a layer's weights or bias.
Var channels_of(Var constant, Part part) {
  Value value = constant.value();
  const Ints strides = dense_strides(value.type.shape);
  value.type.shape[0] = part.size;
  value.data =
      Tensor::from_view(value.data->dtype(), value.data->bytes(), value.type.shape, strides, part.begin * strides[0]);
  if (std::optional<Encoding>& encoding = value.type.encoding; encoding && encoding->axis == 0) {
    const auto cut = [&](auto& all) { all = {all.begin() + part.begin, all.begin() + part.begin + part.size}; };
    cut(encoding->scales);
    cut(encoding->zero_points);
  }
  return constant.builder().add_value(value);
}

std::optional<Var> computed_apart(Var x, Part part) {
  // The NPU computes so many channels at once.
  constexpr int64_t kChannelGroup = 32;
  if (x.made_by<MatMul>() != nullptr) {
    if (part.axis != x.rank() - 1 || part.size % kChannelGroup != 0) return std::nullopt;
    Vars operands = x.operands();
    for (size_t i = 1; i < operands.size(); ++i) operands[i] = channels_of(operands[i], part);
    return repeat_with(x, operands);
  }
  const std::optional<Part> inner = part_of_input(x, part);
  const std::optional<Var> input = inner ? computed_apart(x.operand(0), *inner) : std::nullopt;
  return input ? std::optional(rearranged_part(x, part, *input)) : std::nullopt;
}

}  // namespace

Graph split_linears(const Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, bool> is_cut;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<Part> part = sliced_part(graph, node);
    if (!part) return {};
    const ValueId whole = node.inputs[0];
    if (!is_cut.contains(whole)) is_cut[whole] = is_cut_linear(graph, uses, whole);
    const std::optional<Var> apart = is_cut[whole] ? computed_apart(inputs[0], *part) : std::nullopt;
    return apart ? *apart : Replacement();
  });
}

}  // namespace hexcast::passes
