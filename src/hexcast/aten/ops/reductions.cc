#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

/// The axes that a call reduces: all of them if it names none.
struct Reduction {
  explicit Reduction(Call& call) : x(with_rank(call.self(), 1)), axes(call.integers("dim")) {
    if (axes.empty()) axes = sequence(0, x.rank());
    for (int64_t& axis : axes) axis = resolve_axis(axis, x.rank());
    const bool keep = call.flag("keepdim");
    for (int64_t axis = 0; axis < call.self().rank(); ++axis) {
      const bool is_reduced = std::ranges::count(axes, axis) > 0;
      if (is_reduced) count *= x.size(axis);
      if (!is_reduced || keep) shape.push_back(is_reduced ? 1 : x.size(axis));
    }
  }

  Var finish(Var kept) const { return reshape(kept, shape); }
  /// Returns x and the axis to reduce, for a reduction of one axis or of all. In the second case, x is flattened.
  std::pair<Var, int64_t> along_one() const {
    return axes.size() == 1 ? std::pair(x, axes[0]) : std::pair(reshape(x, {-1}), int64_t{0});
  }

  Var x;
  Ints axes;
  Shape shape;
  int64_t count = 1;
};

template <Reduce::Kind kKind>
Results reduce_in_result_type(Call& call) {
  const Reduction reduction(call);
  return reduction.finish(reduce(kKind, cast(reduction.x, call.result_type()), reduction.axes));
}

template <Reduce::Kind kKind>
Results reduce_truth(Call& call) {
  if (call.overload() == "dims" && call.has("dim") && call.integers("dim").empty()) {
    call.ignore({"keepdim"});
    return to_bool(call.self());
  }
  const Reduction reduction(call);
  return reduction.finish(reduce(kKind, to_bool(reduction.x), reduction.axes));
}

template <bool kLargest>
Results position_of_extreme(Call& call) {
  const Reduction reduction(call);
  const auto [x, axis] = reduction.along_one();
  return reduction.finish(call.builder().add(ArgReduce{kLargest, axis}, {x}));
}

template <bool kLargest>
Results extreme(Call& call) {
  if (call.has("other")) return combine(kLargest ? kMax : kMin, call.self(), call.tensor("other"));
  constexpr Reduce::Kind kKind = kLargest ? Reduce::Kind::Max : Reduce::Kind::Min;
  return Vars{reduce_in_result_type<kKind>(call).outputs[0], position_of_extreme<kLargest>(call).outputs[0]};
}

Results both_extremes(Call& call) {
  return Vars{reduce_in_result_type<Reduce::Kind::Min>(call).outputs[0],
              reduce_in_result_type<Reduce::Kind::Max>(call).outputs[0]};
}

Results product(Call& call) {
  const Reduction reduction(call);
  const auto [x, axis] = reduction.along_one();
  return reduction.finish(product_along(cast(x, call.result_type()), axis));
}

/// var, std, var_mean and std_mean.
Results spread(Call& call) {
  const Reduction reduction(call);
  const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
  const auto count = static_cast<double>(reduction.count);
  const Var mean = reduce(Reduce::Kind::Mean, reduction.x, reduction.axes);
  const Var variance = reduce(Reduce::Kind::Mean, power(reduction.x - mean, 2), reduction.axes) *
                       (count / std::max(count - correction, 0.0));
  return Vars{reduction.finish(call.name().starts_with("std") ? sqrt(variance) : variance), reduction.finish(mean)};
}

Results norm(Call& call) {
  const Reduction reduction(call);
  const Var x = to_float(reduction.x);
  const bool is_named = call.overload() == "ord_str" || call.overload() == "str_ord";
  if (is_named && call.text("ord", "fro") != "fro") fail("needs singular values, which the NPU cannot compute");
  const double order = is_named ? 2 : call.real("ord", call.real("p", 2));
  const bool is_of_matrix = call.name() == "linalg_norm" && call.has("ord") && !is_named && reduction.axes.size() == 2;
  if (!is_of_matrix) return reduction.finish(vector_norm(x, order, reduction.axes));
  if (std::abs(order) == 2) fail("needs singular values, which the NPU cannot compute");
  const int64_t summed = std::isinf(order) ? 1 : 0;
  const Var sums = vector_norm(x, 1, {reduction.axes[summed]});
  return reduction.finish(
      reduce(order > 0 ? Reduce::Kind::Max : Reduce::Kind::Min, sums, {reduction.axes[1 - summed]}));
}

Results log_sum_exp(Call& call) {
  const Reduction reduction(call);
  const Var x = to_float(reduction.x);
  const Var top = clamp(reduce(Reduce::Kind::Max, x, reduction.axes), std::numeric_limits<float>::lowest(), kInfinity);
  return reduction.finish(log(reduce(Reduce::Kind::Sum, exp(x - top), reduction.axes)) + top);
}

Results count_nonzero(Call& call) {
  const Reduction reduction(call);
  return reduction.finish(reduce(Reduce::Kind::Sum, cast(to_bool(reduction.x), DType::I64), reduction.axes));
}

Results cumulative_sum(Call& call) {
  const Var x = cast(call.self(), call.result_type());
  const int64_t axis = call.axis("dim");
  return x.rank() == 0 ? x : call.builder().add(CumSum{axis}, {x});
}

/// Computes a cumulative result (a prefix scan) along an axis in log2(size) steps, each of which doubles the reach.
Var scan(Var x, int64_t axis, Var (*join)(Var, Var)) {
  const int64_t size = x.size(axis);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    x = concat(
        {narrow(x, axis, 0, reach), join(narrow(x, axis, reach, size - reach), narrow(x, axis, 0, size - reach))},
        axis);
  }
  return x;
}

Results cumulative_product(Call& call) {
  return scan(cast(call.self(), call.result_type()), call.axis("dim"), [](Var a, Var b) { return a * b; });
}

template <const BinaryFunction& kFunction>
Results cumulative_extreme(Call& call) {
  const Var x = with_rank(call.self(), 1);
  const int64_t axis = call.axis("dim");
  const Var values = scan(x, axis, [](Var a, Var b) { return apply(kFunction, a, b); });
  const Var positions =
      reshape(indices_of(call.builder(), sequence(0, x.size(axis))), with_item(Ints(x.rank(), 1), axis, -1));
  const Var records = where(apply(kEqual, x, values), positions, scalar_like(positions, 0));
  const Var indices = scan(records, axis, [](Var a, Var b) { return apply(kMax, a, b); });
  return Vars{reshape(values, call.self().shape()), reshape(indices, call.self().shape())};
}

Results cumulative_log_sum_exp(Call& call) { return scan(call.self(), call.axis("dim"), log_add_exp); }

/// mse_loss and l1_loss, which anomaly detectors return as their score.
Results distance_loss(Call& call) {
  const Var difference = call.self() - call.floats("target");
  const Var each = call.name() == "l1_loss" ? abs(difference) : difference * difference;
  const int64_t reduction = call.integer("reduction", 1);
  return reduction == 0
             ? each
             : reshape(reduce(reduction == 1 ? Reduce::Kind::Mean : Reduce::Kind::Sum, reshape(each, {-1}), {0}), {});
}

/// Returns the top `count` values along an axis, and their indices.
Vars top(Var x, int64_t axis, int64_t count, bool largest) {
  Vars results = x.builder().add_node(TopK{count, largest}, {swap_axes(with_rank(x, 1), axis, -1)});
  for (Var& result : results) result = x.rank() == 0 ? reshape(result, {}) : swap_axes(result, axis, -1);
  return results;
}

Vars sort(Call& call) {
  call.ignore({"stable"});
  const int64_t axis = call.axis("dim", -1);
  return top(call.self(), axis, call.self().size(axis), call.flag("descending"));
}

Results top_k(Call& call) {
  call.ignore({"sorted"});
  return top(call.self(), call.axis("dim", -1), call.integer("k"), call.flag("largest", true));
}

/// median and kthvalue.
Results order_statistic(Call& call) {
  const bool is_kth = call.name() == "kthvalue";
  const Var x = call.has("dim") || is_kth ? call.self() : reshape(call.self(), {-1});
  const int64_t axis = resolve_axis(call.integer("dim", -1), x.rank());
  const int64_t rank = call.integer("k", (x.size(axis) + 1) / 2);
  Vars results = top(x, axis, rank, false);
  for (Var& result : results) {
    const Var picked = narrow(with_rank(result, 1), axis, rank - 1, 1);
    result = call.flag("keepdim") && x.rank() > 0 ? picked : squeeze(picked, axis);
  }
  return results;
}

}  // namespace

Operators reduction_operators() {
  return {
      {"sum", reduce_in_result_type<Reduce::Kind::Sum>},
      {"mean", reduce_in_result_type<Reduce::Kind::Mean>},
      {"prod", product},
      {"amax", reduce_in_result_type<Reduce::Kind::Max>},
      {"amin", reduce_in_result_type<Reduce::Kind::Min>},
      {"aminmax", both_extremes},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"argmax", position_of_extreme<true>},
      {"argmin", position_of_extreme<false>},
      {"any", reduce_truth<Reduce::Kind::Max>},
      {"all", reduce_truth<Reduce::Kind::Min>},
      {"count_nonzero", count_nonzero},
      {"var std var_mean std_mean", spread},
      {"norm linalg_vector_norm linalg_norm frobenius_norm", norm},
      {"logsumexp special_logsumexp", log_sum_exp},
      {"trace", [](Call& call) { return reshape(reduce(Reduce::Kind::Sum, diagonal(call.self(), 0, 0, 1), {0}), {}); }},
      {"cumsum", cumulative_sum},
      {"cumprod", cumulative_product},
      {"cummax", cumulative_extreme<kMax>},
      {"cummin", cumulative_extreme<kMin>},
      {"logcumsumexp", cumulative_log_sum_exp},
      {"mse_loss l1_loss", distance_loss},
      {"topk", top_k},
      {"sort", [](Call& call) { return sort(call); }},
      {"argsort", [](Call& call) { return sort(call)[1]; }},
      {"median kthvalue", order_statistic},
  };
}

}  // namespace hexcast::aten
