#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Returns the input of the op that made `x`, if that op is a T and keeps the encoding.
template <class T>
std::optional<Var> source_through(Var x) {
  if (x.made_by<T>() == nullptr || x.operand(0).encoding() != x.encoding()) return std::nullopt;
  return x.operand(0);
}

Var merged_transpose(Var x, Ints order) {
  const Shape shape = permuted(x.shape(), order);
  if (const std::optional<Var> source = source_through<Transpose>(x)) {
    order = permuted(x.made_by<Transpose>()->order, order);
    x = *source;
  }
  Ints moving = order;
  std::erase_if(moving, [&](int64_t axis) { return x.size(axis) == 1; });
  return std::ranges::is_sorted(moving) ? merged_reshape(x, shape) : transpose(x, order);
}

Var merged_slice(Var x, Slice op) {
  if (const std::optional<Var> source = source_through<Slice>(x)) {
    const Slice& inner = *x.made_by<Slice>();
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      op.begin[axis] = inner.begin[axis] + op.begin[axis] * inner.step[axis];
      op.step[axis] = op.size[axis] == 1 ? 1 : op.step[axis] * inner.step[axis];
    }
    x = *source;
  }
  return x.builder().add(op, {x});
}

bool repeats_along(const Tensor& data, int64_t axis) {
  const AxisView view(data.shape(), axis);
  const size_t row = view.inner * size_of(data.dtype());
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    const std::byte* first = data.bytes().data() + outer * view.size * row;
    if (std::memcmp(first, first + row, (view.size - 1) * row) != 0) return false;
  }
  return true;
}

/// Returns `x` without its repetitions along the axes where `others` has the full size, as broadcasting restores them.
Var without_repeats(Var x, const Shape& others) {
  if (const std::optional<Var> source = source_through<Tile>(x)) {
    Ints repeats = x.made_by<Tile>()->repeats;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (source->size(axis) == 1 && others[axis] == x.size(axis)) repeats[axis] = 1;
    }
    return repeats == x.made_by<Tile>()->repeats ? x : tile(*source, repeats);
  }
  if (!x.is_constant() || (x.encoding() && x.encoding()->axis)) return x;
  Value value = x.value();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) <= 1 || others[axis] != x.size(axis) || !repeats_along(*value.data, axis)) continue;
    const Ints strides = dense_strides(value.type.shape);
    value.type.shape[axis] = 1;
    value.data = Tensor::from_view(value.data->dtype(), value.data->bytes(), value.type.shape, strides, 0);
  }
  return value.type.shape == x.shape() ? x : x.builder().add_value(value);
}

Vars broadcast_operands(Vars inputs) {
  for (size_t i = inputs.size(); i-- > 0;) {
    Shape others(inputs[i].rank(), 1);
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (k != i) others = broadcast(others, inputs[k].shape());
    }
    inputs[i] = without_repeats(inputs[i], others);
  }
  return inputs;
}

Replacement simplify_choice(const Node& node, const Vars& given) {
  const Vars inputs = broadcast_operands(given);
  Shape shape;
  for (const Var input : inputs) shape = broadcast(shape, input.shape());
  const auto only = [&](Var operand) { return broadcast_to(operand, shape); };

  if (node.as<Where>() != nullptr && inputs[0].scalar()) return only(inputs[*inputs[0].scalar() != 0 ? 1 : 2]);
  const bool is_logic = inputs[0].dtype() == DType::Bool;
  const bool adds = node.applies(kAdd) || (is_logic && node.applies(kOr));
  const bool multiplies = node.applies(kMul) || (is_logic && node.applies(kAnd));
  if (((adds || node.applies(kSub)) && inputs[1].scalar() == 0.0) ||
      ((multiplies || node.applies(kDiv)) && inputs[1].scalar() == 1.0)) {
    return only(inputs[0]);
  }
  if ((adds && inputs[0].scalar() == 0.0) || (multiplies && inputs[0].scalar() == 1.0)) return only(inputs[1]);
  return inputs == given ? Replacement() : inputs[0].builder().add(node.op, inputs);
}

/// Whether an infinity from a mask, which may be a constant or an input, can reach `x`.
bool may_be_infinite(Var x, int depth) {
  if (x.encoding() || !is_float(x.dtype())) return false;
  if (x.is_constant())
    return !std::ranges::all_of(x.value().data->to_vector<float>(), [](float value) { return std::isfinite(value); });
  if (x.producer() == nullptr || depth == 0) return true;
  const Op& op = x.producer()->op;
  if (!is_elementwise(op) && flow_of(op) == Flow::Computes) return false;
  return std::ranges::any_of(x.operands(), [&](Var operand) { return may_be_infinite(operand, depth - 1); });
}

/// The softmax of a single score is 1. A masked score gives NaN, which a model may go on to replace by 0.
Var softmax_of_one(Var x, const Softmax& op) {
  constexpr int kFarthestMask = 8;
  const double share = op.log ? 0 : 1;
  if (!may_be_infinite(x, kFarthestMask)) return full(x.builder(), x.dtype(), x.shape(), share);
  return apply(kSub, x, x) + share;
}

}  // namespace

Graph remove_no_ops(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Var x = inputs[0];
    if (const auto* op = node.as<Reshape>()) return merged_reshape(x, op->shape);
    if (const auto* op = node.as<Transpose>()) return merged_transpose(x, op->order);
    if (const auto* op = node.as<Slice>()) return merged_slice(x, *op);
    if (node.as<Requantize>() != nullptr && x.encoding() == graph.type(node.outputs[0]).encoding) return x;
    if (node.as<Binary>() != nullptr || node.as<Where>() != nullptr) return simplify_choice(node, inputs);
    if (const auto* op = node.as<Softmax>(); op != nullptr && x.size(-1) == 1) return softmax_of_one(x, *op);
    if (node.applies(kNot) && x.is_made_by(kNot) && x.dtype() == DType::Bool) return x.operand(0);
    if (const auto* op = node.as<Cast>(); op != nullptr && x.made_by<Cast>() != nullptr) {
      // A cast from bool to any dtype is exact, so the two casts can merge.
      if (x.operand(0).dtype() == DType::Bool && !x.encoding()) return cast(x.operand(0), op->to);
    }
    return {};
  });
}

}  // namespace hexcast::passes
