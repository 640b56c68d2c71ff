// In fp16, the NPU is fast and right for only some forms of an op. These passes avoid the others.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"
#include "hexcast/passes/windows.h"

namespace hexcast::passes {
namespace {

using namespace ir;

bool is_in_fp16(const Graph& graph, const Node& node) {
  return node.placement != Unit::Cpu && !graph.type(node.inputs[0]).encoding && !graph.type(node.outputs[0]).encoding;
}

/// The windows must tile the channels-last image exactly.
Var mean_of_tiles(Var x, const Ints& kernel, const Shape& result) {
  const int64_t rows = result[0] * result[1];
  if (kernel[0] > 1) x = reduce(Reduce::Kind::Mean, reshape(x, {rows, kernel[0], -1, result[3]}), {1});
  if (kernel[1] > 1) x = reduce(Reduce::Kind::Mean, reshape(x, {rows, result[2], kernel[1], result[3]}), {2});
  return reshape(x, result);
}

Var mean_by_convolution(Var x, const Pool& op, const Shape& result, Workarounds workarounds) {
  const int64_t channels = x.size(3);
  const bool is_sliced = skips_inputs(op.stride, op.kernel) && workarounds.avoid(Fault::kDepthwiseStride);
  const Conv depthwise = {.stride = is_sliced ? Ints{1, 1} : op.stride,
                          .padding = {0, 0},
                          .dilation = {1, 1},
                          .groups = channels,
                          .channels_last = true};
  const double share = 1 / static_cast<double>(element_count(op.kernel));
  Var means = x.builder().add(depthwise, {x, full(x.builder(), DType::F32, joined({channels, 1}, op.kernel), share)});
  if (!is_sliced) return means;
  for (int64_t axis = 1; axis < 3; ++axis) means = narrow(means, axis, 0, result[axis], op.stride[axis - 1]);
  return means;
}

}  // namespace

Graph replace_strided_float_pools(const Graph& graph, Workarounds workarounds) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<Pool>();
    const Var x = inputs[0];
    if (op == nullptr || op->kind != Pool::Kind::Average || !op->channels_last || x.rank() != 4 ||
        !is_in_fp16(graph, node) || op->padding != Ints{0, 0} || op->ceil_mode)
      return {};
    const Shape& result = graph.type(node.outputs[0]).shape;
    if (std::ranges::max(op->stride) <= 2 || result[1] * result[2] == 1) return {};
    const bool tiles =
        op->kernel == op->stride && result[1] * op->kernel[0] == x.size(1) && result[2] * op->kernel[1] == x.size(2);
    return tiles ? mean_of_tiles(x, op->kernel, result) : mean_by_convolution(x, *op, result, workarounds);
  });
}

Graph pad_float_max_pools(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<Pool>();
    Var x = inputs[0];
    if (op == nullptr || op->kind != Pool::Kind::Max || !op->channels_last || x.rank() != 4 || x.size(0) == 1 ||
        !is_in_fp16(graph, node) || std::ranges::max(op->padding) == 0 || std::ranges::max(op->stride) == 1)
      return {};
    // Each window that reaches into the padding holds the edge too, so copies of the edge change no maximum.
    for (int64_t axis = 1; axis < 3; ++axis) {
      const int64_t before = op->padding[axis - 1];
      const int64_t outputs = graph.type(node.outputs[0]).shape[axis];
      const int64_t reach = (outputs - 1) * op->stride[axis - 1] + op->kernel[axis - 1] - before;
      Vars rows(before, narrow(x, axis, 0, 1));
      rows.push_back(narrow(x, axis, 0, std::min(reach, x.size(axis))));
      rows.insert(rows.end(), std::max<int64_t>(reach - x.size(axis), 0), narrow(x, axis, x.size(axis) - 1, 1));
      x = concat(rows, axis);
    }
    return x.builder().add(Pool{op->kind, op->kernel, op->stride, {0, 0}, false, false, true}, {x});
  });
}

Graph reflect_by_cats(const Graph& graph) {
  constexpr int64_t kWidest = 4;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<Pad>();
    Var x = inputs[0];
    if (op == nullptr || op->mode != Pad::Mode::Reflect || !is_in_fp16(graph, node) || x.rank() != 4 ||
        op->before[3] + op->after[3] > 0 || std::ranges::max(joined(op->before, op->after)) > kWidest)
      return {};
    for (int64_t axis = 0; axis < 3; ++axis) {
      Vars rows;
      for (int64_t row = op->before[axis]; row > 0; --row) rows.push_back(narrow(x, axis, row, 1));
      rows.push_back(x);
      for (int64_t row = 0; row < op->after[axis]; ++row) rows.push_back(narrow(x, axis, x.size(axis) - 2 - row, 1));
      if (rows.size() > 1) x = concat(rows, axis);
    }
    return x;
  });
}

Graph undilate_strided_floats(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (node.as<Conv>() == nullptr || inputs[0].encoding()) return {};
    Conv op = *node.as<Conv>();
    if (!is_dilated(op) || std::ranges::max(op.stride) == 1) return {};
    undilate_cheaply(op, inputs[0], inputs[1]);
    return inputs[0].builder().add(op, inputs);
  });
}

}  // namespace hexcast::passes
