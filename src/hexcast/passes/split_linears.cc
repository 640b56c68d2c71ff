#include <map>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Whether a value comes from a linear layer and is read only by slices, which together are no larger than the value.
bool is_cut_linear(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* source = private_source(graph, uses, id);
  if (source == nullptr || !is_linear_layer(graph, *source) || !graph.is_constant(source->inputs.back()) ||
      source->placement == Unit::Cpu || uses.is_output(id)) {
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

/// Returns a range of output channels of a layer's weights or bias.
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

std::optional<Var> computed_apart(Var x, Part part, bool is_transposed = false) {
  // The NPU computes this many channels at once. A transpose of all parts together costs more than unused channels.
  constexpr int64_t kChannelGroup = 32;
  if (x.made_by<MatMul>() != nullptr) {
    const bool is_cheap = part.size % kChannelGroup == 0 || (is_transposed && part.size > kChannelGroup);
    if (part.axis != x.rank() - 1 || !is_cheap) return std::nullopt;
    Vars operands = x.operands();
    for (size_t i = 1; i < operands.size(); ++i) operands[i] = channels_of(operands[i], part);
    return repeat_with(x, operands);
  }
  const std::optional<Part> inner = part_of_input(x, part);
  is_transposed = is_transposed || x.made_by<Transpose>() != nullptr;
  const std::optional<Var> input = inner ? computed_apart(x.operand(0), *inner, is_transposed) : std::nullopt;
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
