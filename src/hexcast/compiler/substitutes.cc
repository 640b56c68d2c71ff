#include "hexcast/compiler/substitutes.h"

#include "hexcast/ir/reference.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

/// Booleans and bytes are exact in fp16, so an op that only moves or compares them can do so there.
Replacement small_integers_as_floats(const Node& node, Vars inputs) {
  const size_t data = node.as<Where>() != nullptr ? 1 : 0;
  const DType dtype = inputs[data].dtype();
  const auto* binary = node.as<Binary>();
  const bool is_exact = flow_of(node.op) != Flow::Computes || node.as<ArgReduce>() != nullptr ||
                        (binary != nullptr && binary->function->on_reals != nullptr &&
                         (binary->function->gives_bool || dtype == DType::Bool));
  if (size_of(dtype) != 1 || !is_exact) return {};
  for (size_t i = data; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == dtype) inputs[i] = cast(inputs[i], DType::F32);
  }
  Vars results = inputs[0].builder().add_node(node.op, inputs);
  if (results[0].dtype() == DType::F32)
    results[0] = dtype == DType::Bool ? apply(kNotEqual, results[0], 0) : cast(results[0], dtype);
  return results;
}

Var to_unit_rms(Var x, double epsilon) { return x * apply(kRsqrt, reduce(Reduce::Kind::Mean, x * x, {-1}) + epsilon); }

/// Rewrites a matmul as a batched matmul (bmm) with one batch axis and no broadcasting.
Var as_bmm(const MatMul& op, Var a, Var b) {
  b = with_rank(op.transpose_b ? swap_axes(b, -1, -2) : b, a.rank());
  const Shape batch = broadcast(sub_list(a.shape(), 0, a.rank() - 2), sub_list(b.shape(), 0, b.rank() - 2));
  const auto as_batch = [&](Var x) {
    return reshape(broadcast_to(x, joined(batch, {x.size(-2), x.size(-1)})), {-1, x.size(-2), x.size(-1)});
  };
  return reshape(matmul(as_batch(a), as_batch(b)), joined(batch, {a.size(-2), b.size(-1)}));
}

/// Runs the op on the positions of its input's elements, which tells where each output element comes from.
Var as_gather(const Op& op, Var x) {
  const Tensor positions = Tensor::of(x.shape(), sequence(0, element_count(x.shape())));
  const Var sources = x.builder().constant(*try_evaluate(x.builder().add(op, {x.builder().constant(positions)})));
  return gather(reshape(x, {-1}), 0, sources);
}

}  // namespace

Replacement substitute_for_npu(const Node& node, const Vars& inputs) {
  const Var x = inputs[0];
  if (node.applies(kSigmoid)) return 1 / (apply(kExp, -x) + 1);
  if (node.applies(kSign) && !is_float(x.dtype())) return clamp(x, x.dtype() == DType::U8 ? 0 : -1, 1);
  if (const auto* op = node.as<ArgReduce>();
      op != nullptr && !op->largest && !is_float(x.dtype()) && size_of(x.dtype()) > 1) {
    return x.builder().add(ArgReduce{true, op->axis}, {-1 - x});
  }
  return small_integers_as_floats(node, inputs);
}

Var as_layer_norm(const GroupNorm& op, const Vars& inputs) {
  Builder& builder = inputs[0].builder();
  const Var planes = transpose(inputs[0], {0, 3, 1, 2});
  const Var rows = reshape(planes, {planes.size(0), op.groups, -1});
  const auto filled = [&](double value) { return full(builder, DType::F32, {rows.size(2)}, value); };
  const Var normed = reshape(builder.add(LayerNorm{op.epsilon}, {rows, filled(1), filled(0)}), planes.shape());
  return transpose(normed, {0, 2, 3, 1}) * reshape(inputs[1], {1, 1, 1, -1}) + reshape(inputs[2], {1, 1, 1, -1});
}

Replacement substitute_for_cpu(const Node& node, const Vars& inputs) {
  const Var x = inputs[0];
  x.builder().set_placement(Unit::Cpu);
  if (const auto* op = node.as<LayerNorm>())
    return to_unit_rms(x - reduce(Reduce::Kind::Mean, x, {-1}), op->epsilon) * inputs[1] + inputs[2];
  if (const auto* op = node.as<RmsNorm>()) return to_unit_rms(x, op->epsilon) * inputs[1];
  if (const auto* op = node.as<MatMul>()) return as_bmm(*op, x, inputs[1]);
  if (node.traits().rearranges) return as_gather(node.op, x);
  if (node.applies(kHardSigmoid)) return clamp(x + 3, 0, 6) / 6;
  if (node.applies(kHardSwish)) return x * clamp(x + 3, 0, 6) / 6;
  if (node.applies(kPrelu)) return where(apply(kGreater, x, 0), x, x * inputs[1]);
  x.builder().inherit_from(node);
  return {};
}

}  // namespace hexcast::compiler
