#include <utility>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Within 4e-5, which is below the precision of fp16. From 4 on, erf is 1.
Var erf_by_tanh(Var x) {
  x = clamp(x, -4, 4);
  const Var square = x * x;
  return apply(kTanh, x * ((square * -0.00178648 + 0.10414119) * square + 1.12814333));
}

/// Over height and width, then over depth.
Var pool_volume(Var x, const Pool& op) {
  const auto part = [&](const Ints& values, int64_t neutral, bool depth) {
    return depth ? Ints{values[0], neutral} : sub_list(values, 1, 3);
  };
  const auto pool = [&](Var pictures, bool depth) {
    const Pool flat = {op.kind,      part(op.kernel, 1, depth), part(op.stride, 1, depth), part(op.padding, 0, depth),
                       op.ceil_mode, op.count_padding};
    return flat.kernel == Ints{1, 1} && flat.stride == Ints{1, 1} ? pictures : x.builder().add(flat, {pictures});
  };
  const Var planes = pool(merge_axes(x, 1, 3), false);
  const Var columns = pool(reshape(planes, {x.size(0), x.size(1), x.size(2), -1}), true);
  return reshape(columns, {x.size(0), x.size(1), -1, planes.size(2), planes.size(3)});
}

/// Puts zeros between the taps of the kernel.
Var without_dilation(Conv op, Vars inputs) {
  Var& weights = inputs[1];
  for (int64_t axis = 2; axis < weights.rank(); ++axis) {
    const int64_t gap = std::exchange(op.dilation[axis - 2], 1);
    const AxisView view(weights.shape(), axis);
    const Var spaced =
        pad(reshape(weights, {view.outer, view.size, 1, view.inner}), {{0, 0, 0, 0}, {0, 0, gap - 1, 0}});
    weights =
        narrow(reshape(spaced, with_item(weights.shape(), axis, view.size * gap)), axis, 0, (view.size - 1) * gap + 1);
  }
  return weights.builder().add(op, inputs);
}

bool is_dilated(const Conv& op) { return op.dilation != Ints(op.dilation.size(), 1); }

Replacement replace(const Node& node, const Vars& inputs) {
  const Var x = inputs[0];
  if (node.applies(kErf)) return erf_by_tanh(x);
  if (const auto* op = node.as<Pool>(); op != nullptr && x.rank() == 5) return pool_volume(x, *op);
  if (const auto* op = node.as<Conv>(); op != nullptr && is_dilated(*op) && (op->transposed || x.rank() == 5)) {
    return without_dilation(*op, inputs);
  }
  return {};
}

}  // namespace

Graph replace_missing_ops(const Graph& graph) { return rewrite(graph, replace); }

}  // namespace hexcast::passes
