#include "hexcast/passes/parts.h"

#include "hexcast/ir/compose.h"

namespace hexcast::passes {

using namespace ir;

namespace {

bool rearranges(const Node& node) { return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr; }

}  // namespace

bool is_rearrangement(const Graph& graph, const Node& node) {
  return rearranges(node) && graph.type(node.inputs[0]).encoding == graph.type(node.outputs[0]).encoding;
}

bool is_rearrangement(Var result) {
  return result.producer() != nullptr && rearranges(*result.producer()) &&
         result.operand(0).encoding() == result.encoding();
}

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

Var before_reshapes(Var x) {
  while (x.made_by<Reshape>() != nullptr && is_rearrangement(x)) x = x.operand(0);
  return x;
}

bool has_same_channels(Var a, Var b) {
  return a.rank() >= 3 && b.rank() >= 3 && a.size(0) == b.size(0) && a.size(1) == b.size(1);
}

bool is_image(Var x, int depth) {
  if (x.producer() == nullptr || depth == 0) return false;
  Op op = x.producer()->op;
  if (set_channels_last(op, true)) return true;
  const bool keeps_channels = is_elementwise(op) || x.made_by<Concat>() != nullptr || x.made_by<Pad>() != nullptr ||
                              x.made_by<Requantize>() != nullptr ||
                              (x.made_by<Reshape>() != nullptr && has_same_channels(x, x.operand(0)));
  return keeps_channels && std::ranges::any_of(x.operands(), [&](Var each) { return is_image(each, depth - 1); });
}

Var merged_reshape(Var x, const Shape& shape) {
  return reshape(x.made_by<Reshape>() != nullptr && is_rearrangement(x) ? x.operand(0) : x, shape);
}

Var concat_encoded(const Vars& parts, int64_t axis) {
  const Var all = concat(parts, axis);
  if (parts.size() > 1) all.builder().set_encoding(all, parts[0].encoding());
  return all;
}

const Node* private_source(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* node = uses.producer(id);
  while (node != nullptr && is_rearrangement(graph, *node)) {
    if (uses.sole_reader(node->inputs[0]) != node) return nullptr;
    node = uses.producer(node->inputs[0]);
  }
  return node;
}

std::optional<Part> part_of_input(Var result, Part part) {
  if (const auto* op = result.made_by<Transpose>()) return Part{op->order[part.axis], part.begin, part.size};
  const AxisView wanted(result.shape(), part.axis);
  const Shape& shape = result.operand(0).shape();
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const AxisView given(shape, axis);
    if (given.outer != wanted.outer || given.size == 1 || wanted.inner % given.inner != 0) continue;
    const int64_t factor = wanted.inner / given.inner;
    return Part{axis, part.begin * factor, part.size * factor};
  }
  return std::nullopt;
}

Var rearranged_part(Var result, Part part, Var input_part) {
  result.builder().inherit_from(*result.producer());
  if (const auto* op = result.made_by<Transpose>()) return transpose(input_part, op->order);
  return reshape(input_part, with_item(result.shape(), part.axis, part.size));
}

Var with_output_channels(Var constant, const Ints& channels) {
  Value value = constant.value();
  value.type.shape[0] = std::ssize(channels);
  Tensors picked = {{value.data->dtype(), value.type.shape}};
  Gather{0}.evaluate({*value.data, Tensor::of({std::ssize(channels)}, channels)}, picked);
  value.data = picked[0];
  if (std::optional<Encoding>& encoding = value.type.encoding; encoding && encoding->axis == 0) {
    encoding->scales.clear();
    encoding->zero_points.clear();
    for (const int64_t channel : channels) {
      encoding->scales.push_back(constant.encoding()->scales[channel]);
      encoding->zero_points.push_back(constant.encoding()->zero_points[channel]);
    }
  }
  return constant.builder().add_value(value);
}

Var repeat_with(Var model, const Vars& inputs) {
  Builder& builder = model.builder();
  builder.inherit_from(*model.producer());
  const Var result = builder.add(model.producer()->op, inputs);
  builder.set_encoding(result, model.encoding());
  return result;
}

Var computed_as(const Graph& graph, const Node& node, const Op& op, const Vars& inputs) {
  const Type& type = graph.type(node.outputs[0]);
  const Var result = inputs[0].builder().add(op, inputs);
  result.builder().set_encoding(result, type.encoding);
  return reshape(result, type.shape);
}

}  // namespace hexcast::passes
