#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

/// Returns constant indices from 0, or nothing if they depend on the data. Fails on one that is out of range.
std::optional<Ints> fixed_indices(Call& call, Var indices, int64_t size) {
  const std::optional<Tensor> known = call.scope().evaluate(indices);
  if (!known) return std::nullopt;
  Ints values = known->to_vector<int64_t>();
  for (int64_t& value : values) {
    if (value < -size || value >= size) fail("the index {} is out of range for size {}", value, size);
    if (value < 0) value += size;
  }
  return values;
}

/// Constant indices that follow each other are a slice, which is cheaper, and which the passes can move.
Var take(Call& call, Var x, int64_t axis, Var indices) {
  const std::optional<Ints> fixed = fixed_indices(call, indices, x.size(axis));
  if (!fixed) return gather(x, axis, from_zero(indices, x.size(axis)));
  if (fixed->empty() || *fixed != sequence(fixed->front(), fixed->front() + std::ssize(*fixed)))
    return gather(x, axis, call.builder().constant(Tensor::of(indices.shape(), *fixed)));
  const Shape shape =
      joined(joined(sub_list(x.shape(), 0, axis), indices.shape()), sub_list(x.shape(), axis + 1, x.rank()));
  return reshape(narrow(x, axis, fixed->front(), std::ssize(*fixed)), shape);
}

Results gather_elements(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.axis(0);
  const Var indices = from_zero(call.input(1, x.rank()), x.size(axis));
  return call.aten("aten.gather", {{"self", x}, {"dim", axis}, {"index", indices}});
}

/// Turns tuples of indices, along the last axis, into positions in the merged axes of x from `first` on.
Var flat_positions(Var tuples, Var x, int64_t first) {
  if (tuples.rank() == 0 || tuples.size(-1) < 1 || first + tuples.size(-1) > x.rank())
    fail("its indices do not fit its data");
  tuples = cast(tuples, DType::I64);
  Var positions = from_zero(select(tuples, -1, 0), x.size(first));
  for (int64_t i = 1; i < tuples.size(-1); ++i)
    positions =
        positions * static_cast<double>(x.size(first + i)) + from_zero(select(tuples, -1, i), x.size(first + i));
  return positions;
}

Results gather_by_tuples(Call& call) {
  const Var x = call.input(0);
  const Var tuples = call.input(1);
  const int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= tuples.rank()) fail("has {} batch axes", batch_axes);
  Var positions = flat_positions(tuples, x, batch_axes);
  const int64_t end = batch_axes + tuples.size(-1);
  if (batch_axes > 0) {
    const Shape batch = sub_list(x.shape(), 0, batch_axes);
    const Var starts = counting(call.builder(), element_count(batch), 0, 1) *
                       static_cast<double>(element_count(x.shape(), batch_axes, end));
    positions = positions + reshape(starts, joined(batch, Ints(positions.rank() - batch_axes, 1)));
  }
  const Var rows = merge_axes(x, 0, end);
  return positions.depends_on_input() ? gather(rows, 0, positions) : take(call, rows, 0, positions);
}

/// Returns the name that ATen's scatter has for the node's reduction.
std::string reduction_of(Call& call) {
  std::string name = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean" && !is_float(call.input(0).dtype())) fail("hexcast has this reduction only for floats");
  const std::map<std::string, std::string> others = {
      {"none", ""}, {"add", "sum"}, {"mul", "prod"}, {"max", "amax"}, {"min", "amin"}};
  return others.contains(name) ? others.at(name) : name;
}

Var scatter(Call& call, Var x, int64_t axis, Var indices, Var updates, const std::string& reduction) {
  if (updates.shape() != indices.shape() || x.rank() != indices.rank()) fail("its updates do not fit its indices");
  return call.aten("aten.scatter",
                   {{"self", x}, {"dim", axis}, {"index", indices}, {"src", updates}, {"reduce", reduction}});
}

Results scatter_elements(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.axis(0);
  return scatter(call, x, axis, from_zero(call.input(1), x.size(axis)), call.input(2), reduction_of(call));
}

Results scatter_by_tuples(Call& call) {
  const Var x = call.input(0);
  const Var positions = reshape(flat_positions(call.input(1), x, 0), {-1});
  const Var rows = reshape(x, {element_count(x.shape(), 0, call.input(1).size(-1)), -1});
  const Var updates = reshape(call.input(2), {positions.size(0), rows.size(1)});
  const std::string reduction = reduction_of(call);
  const std::optional<Ints> fixed = reduction.empty() ? fixed_indices(call, positions, rows.size(0)) : std::nullopt;
  if (fixed) {
    require_table({rows.size(0)});
    return reshape(overwrite(rows, 0, *fixed, updates), x.shape());
  }
  return reshape(scatter(call, rows, 0, broadcast_to(unsqueeze(positions, 1), updates.shape()), updates, reduction),
                 x.shape());
}

/// Writes new entries into a KV cache.
Results scatter_into_cache(Call& call) {
  const Var cache = call.input(0);
  const Var update = call.input(1, cache.rank());
  const int64_t axis = call.axis(-2);
  Var positions = counting(call.builder(), update.size(axis), axis, cache.rank());
  if (call.has_input(2)) positions = positions + reshape(call.input(2, 1), with_item(Ints(cache.rank(), 1), 0, -1));
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    const auto length = static_cast<double>(cache.size(axis));
    positions = positions - apply(kFloorDiv, positions, length) * length;
  }
  return scatter(call, cache, axis, broadcast_to(positions, update.shape()), update, "");
}

Results one_hot(Call& call) {
  const int64_t depth = call.fixed_integer(1);
  const int64_t rank = call.input(0).rank() + 1;
  const int64_t axis = resolve_axis(call.integer("axis", -1), rank);
  const Var classes = counting(call.builder(), depth, axis, rank);
  const Var indices = unsqueeze(from_zero(cast(call.input(0), DType::I64), depth), axis);
  const Var values = call.input(2, 1);
  call.set_result_type(call.value(2).type);
  return where(apply(kEqual, classes, indices), select(values, 0, 1), select(values, 0, 0));
}

/// Exporters write this for a mask that is used as an index, which may well be a constant.
Results positions_of_nonzeros(Call& call) {
  const Var x = with_rank(call.input(0), 1);
  const std::optional<Tensor> flags = call.scope().evaluate(to_bool(x));
  if (!flags) fail("{}", why_unknown(call.node()));
  require_table(x.shape());
  Ints positions;
  Ints index(x.rank(), 0);
  for (const bool flag : flags->values<bool>()) {
    if (flag) positions.insert(positions.end(), index.begin(), index.end());
    next_index(index, x.shape());
  }
  return call.builder().constant(
      Tensor::of({std::ssize(positions) / x.rank(), x.rank()}, positions).transposed({1, 0}));
}

Results reverse_sequences(Call& call) {
  const Var x = call.input(0);
  const int64_t time = resolve_axis(call.integer("time_axis", 0), x.rank());
  return reversed_within(x, time, resolve_axis(call.integer("batch_axis", 1), x.rank()), call.input(1, 1));
}

}  // namespace

Var reversed_within(Var x, int64_t time_axis, int64_t batch_axis, Var lengths) {
  const Var steps = counting(x.builder(), x.size(time_axis), time_axis, x.rank());
  const Var ends = reshape(cast(lengths, DType::I64), with_item(Ints(x.rank(), 1), batch_axis, -1));
  const Var sources = where(apply(kLess, steps, ends), ends - 1 - steps, steps);
  return x.builder().add(GatherElements{time_axis}, {x, broadcast_to(sources, x.shape())});
}

Operators indexing_operators() {
  return {
      {"Gather", [](Call& call) { return take(call, call.input(0), call.axis(0), call.input(1)); }},
      {"GatherElements", gather_elements},
      {"GatherND com.microsoft.GatherND", gather_by_tuples},
      {"ScatterElements Scatter", scatter_elements},
      {"ScatterND", scatter_by_tuples},
      {"TensorScatter", scatter_into_cache},
      {"NonZero", positions_of_nonzeros},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequences},
  };
}

}  // namespace hexcast::onnx
