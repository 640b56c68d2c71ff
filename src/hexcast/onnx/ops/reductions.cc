#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

using enum Reduce::Kind;

/// The axes that a node reduces: all of them if it names none, unless it says otherwise.
struct Reduction {
  explicit Reduction(Call& call) : x(call.input(0)), axes(resolve_axes(call.list("axes", 1), x.rank())) {
    if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = sequence(0, x.rank());
    const bool keeps_axes = call.flag("keepdims", true);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const bool is_reduced = std::ranges::count(axes, axis) > 0;
      if (!is_reduced || keeps_axes) shape.push_back(is_reduced ? 1 : x.size(axis));
    }
  }

  Var sum(Var values) const { return reduce(Sum, values, axes); }
  Var finish(Var kept) const { return cast(reshape(kept, shape), x.dtype()); }

  Var x;
  Ints axes;
  Shape shape;
};

template <Reduce::Kind kKind>
Results plain_reduction(Call& call) {
  const Reduction reduction(call);
  return reduction.finish(reduce(kKind, kKind == Mean ? to_float(reduction.x) : reduction.x, reduction.axes));
}

Results sum_of_terms(Call& call) {
  const Reduction reduction(call);
  const Var x = reduction.x;
  const std::string& name = call.op_type();
  if (name == "ReduceL1") return reduction.finish(reduction.sum(abs(x)));
  if (name == "ReduceSumSquare") return reduction.finish(reduction.sum(x * x));
  if (name == "ReduceLogSum") return reduction.finish(log(reduction.sum(to_float(x))));
  return reduction.finish(aten::vector_norm(to_float(x), 2, reduction.axes));
}

Results log_sum_exp(Call& call) {
  const Reduction reduction(call);
  if (reduction.axes.empty()) return reduction.x;
  return reduction.finish(call.aten("aten.logsumexp", {{"self", reduction.x}, {"dim", reduction.axes}}));
}

Results product(Call& call) {
  const Reduction reduction(call);
  Var x = reduction.x;
  for (const int64_t axis : reduction.axes) {
    x = x.size(axis) > 0 ? product_along(x, axis) : broadcast_to(scalar_like(x, 1), with_item(x.shape(), axis, 1));
  }
  return reduction.finish(x);
}

template <bool kLargest>
Results position_of_extreme(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.axis(0);
  const bool takes_last = call.flag("select_last_index");
  Var found = call.builder().add(ArgReduce{kLargest, axis}, {takes_last ? flip(x, axis) : x});
  if (takes_last) found = static_cast<double>(x.size(axis) - 1) - found;
  return call.flag("keepdims", true) ? found : squeeze(found, axis);
}

Results cumulative(Call& call) {
  Var x = call.input(0);
  const bool multiplies = call.op_type() == "CumProd";
  const int64_t axis = resolve_axis(call.fixed_integer(1), x.rank());
  const bool is_reversed = call.flag("reverse");
  if (is_reversed) x = flip(x, axis);
  if (call.flag("exclusive")) {
    const Var first = broadcast_to(scalar_like(x, multiplies ? 1 : 0), with_item(x.shape(), axis, 1));
    x = concat({first, narrow(x, axis, 0, x.size(axis) - 1)}, axis);
  }
  x = accumulate(call, multiplies ? "aten.cumprod" : "aten.cumsum", x, axis);
  return is_reversed ? flip(x, axis) : x;
}

Results top_k(Call& call) {
  call.ignore({"sorted"});
  return call.scope().aten().call("aten.topk", {{"self", call.input(0)},
                                                {"k", call.has("k") ? call.integer("k") : call.fixed_integer(1)},
                                                {"dim", call.axis(-1)},
                                                {"largest", call.integer("largest", 1)}});
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ReduceSum", plain_reduction<Sum>},
      {"ReduceMean", plain_reduction<Mean>},
      {"ReduceMax", plain_reduction<Max>},
      {"ReduceMin", plain_reduction<Min>},
      {"ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum", sum_of_terms},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceProd", product},
      {"ArgMax", position_of_extreme<true>},
      {"ArgMin", position_of_extreme<false>},
      {"CumSum CumProd", cumulative},
      {"LogCumSumExp", [](Call& call) { return accumulate(call, "aten.logcumsumexp", call.input(0), call.axis(0)); }},
      {"TopK", top_k},
  };
}

}  // namespace hexcast::onnx
