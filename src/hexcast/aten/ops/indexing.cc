#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

using Combine = ScatterElements::Combine;

Var from_zero(Var indices, int64_t size) {
  indices = cast(indices, DType::I64);
  return where(apply(kLess, indices, 0), indices + static_cast<double>(size), indices);
}

bool is_mask(Var index) { return index.dtype() == DType::Bool || index.dtype() == DType::U8; }

/// Returns the positions where a constant mask is true, as one list for each of its axes.
Vars positions_of(Var mask) {
  const std::optional<Tensor> flags = try_evaluate(mask);
  if (!flags)
    fail("gives a shape that depends on the values; use torch.where or masked_fill instead of a mask as index");
  std::vector<Ints> positions(mask.rank());
  Ints index(mask.rank(), 0);
  for (const uint8_t flag : flags->to_vector<uint8_t>()) {
    for (int64_t axis = 0; flag != 0 && axis < mask.rank(); ++axis) positions[axis].push_back(index[axis]);
    next_index(index, mask.shape());
  }
  Vars lists;
  for (const Ints& list : positions) lists.push_back(indices_of(mask.builder(), list));
  return lists;
}

/// Reduces NumPy's advanced indexing to one list of positions along one axis, by transposing the indexed axes next to
/// each other and merging them.
struct Indexing {
  Indexing(Var x, const std::vector<std::optional<Var>>& indices)
      : merged(x), positions(full(x.builder(), DType::I64, {}, 0)) {
    Ints indexed;
    int64_t next = 0;
    for (const std::optional<Var>& index : indices) {
      if (!index) ++next;
      for (const Var list : !index ? Vars() : (is_mask(*index) ? positions_of(*index) : Vars{*index})) {
        const int64_t size = x.size(next);
        positions =
            indexed.empty() ? from_zero(list, size) : positions * static_cast<double>(size) + from_zero(list, size);
        indexed.push_back(next++);
      }
    }
    if (indexed.empty()) fail("has no index");
    order = sequence(0, x.rank());
    if (indexed == sequence(indexed.front(), indexed.back() + 1)) {
      axis = indexed.front();
    } else {
      std::ranges::stable_partition(order, [&](int64_t each) { return std::ranges::count(indexed, each) > 0; });
    }
    merged = merge_axes(transpose(x, order), axis, axis + std::ssize(indexed));
  }

  Var merged;
  Var positions;
  int64_t axis = 0;
  Ints order;
};

/// Computes a scatter-add as a gather and a sum: each position gathers its own few updates. This suits constant
/// positions that cover the axis evenly, as overlapping frames do. Returns nothing for other positions.
std::optional<Var> sum_by_gathering(Var updates, int64_t axis, const Ints& positions, int64_t size) {
  constexpr int64_t kMostWaste = 4;
  const int64_t count = std::ssize(positions);
  Ints hits(size, 0);
  int64_t most = 0;
  for (const int64_t position : positions) {
    if (position < 0 || position >= size) fail("the index {} is out of range for size {}", position, size);
    most = std::max(most, ++hits[position]);
  }
  if (count == 0 || most * size > kMostWaste * count) return std::nullopt;
  // A position with fewer updates than the others reads a zero that is appended to the updates.
  Ints sources(most * size, count);
  for (int64_t i = 0; i < count; ++i) sources[--hits[positions[i]] * size + positions[i]] = i;
  const Var zeros = full(updates.builder(), updates.dtype(), with_item(updates.shape(), axis, 1), 0);
  const Var picked = gather(concat({updates, zeros}, axis), axis, indices_of(updates.builder(), sources));
  const AxisView view(updates.shape(), axis);
  const Var sums = reduce(Reduce::Kind::Sum, reshape(picked, {view.outer, most, size * view.inner}), {1});
  return reshape(sums, with_item(updates.shape(), axis, size));
}

/// Combines whole slices of x along an axis with those of `updates`, at a list of positions.
Var scatter_slices(Var x, int64_t axis, Var positions, Var updates, Combine combine) {
  positions = reshape(positions, {-1});
  updates = reshape(updates, with_item(x.shape(), axis, positions.size(0)));
  const std::optional<Tensor> fixed = try_evaluate(positions);
  if (fixed && combine == Combine::Replace) return overwrite(x, axis, fixed->to_vector<int64_t>(), updates);
  if (fixed && combine == Combine::Add && is_float(x.dtype())) {
    if (const auto sums = sum_by_gathering(updates, axis, fixed->to_vector<int64_t>(), x.size(axis))) return x + *sums;
  }
  const Var spread =
      broadcast_to(reshape(positions, with_item(Ints(x.rank(), 1), axis, positions.size(0))), updates.shape());
  return x.builder().add(ScatterElements{axis, combine}, {x, spread, updates});
}

Results index(Call& call) {
  const Indexing indexing(call.self(), call.maybe_tensors("indices"));
  return gather(indexing.merged, indexing.axis, indexing.positions);
}

Results masked_index(Call& call) {
  const Indexing indexing(call.self(), call.maybe_tensors("indices"));
  const Var inside = clamp(indexing.positions, 0, static_cast<double>(indexing.merged.size(indexing.axis) - 1));
  return fill_where(gather(indexing.merged, indexing.axis, inside), logical_not(call.tensor("mask")),
                    call.real("fill"));
}

Results index_put(Call& call) {
  const Var x = call.self();
  const Var values = cast(call.tensor("values"), x.dtype());
  const std::vector<std::optional<Var>> indices = call.maybe_tensors("indices");
  const bool accumulate = call.flag("accumulate");
  call.ignore({"unsafe"});

  const auto given = std::ranges::find_if(indices, [](const auto& each) { return each.has_value(); });
  if (given + 1 == indices.end() && is_mask(**given)) {
    const int64_t trailing = x.rank() - (given - indices.begin()) - (*given)->rank();
    if (element_count(values.shape()) == 1 || values.rank() <= trailing) {
      const Var mask = reshape(to_bool(**given), joined((*given)->shape(), Ints(trailing, 1)));
      const Var value = element_count(values.shape()) == 1 ? reshape(values, {}) : values;
      return where(mask, accumulate ? x + value : value, x);
    }
  }
  const Indexing indexing(x, indices);
  const Shape selected = gather(indexing.merged, indexing.axis, indexing.positions).shape();
  Var updates = values;
  while (updates.rank() > std::ssize(selected) && updates.size(0) == 1) updates = squeeze(updates, 0);
  const Var result = scatter_slices(indexing.merged, indexing.axis, indexing.positions, broadcast_to(updates, selected),
                                    accumulate ? Combine::Add : Combine::Replace);
  return transpose(reshape(result, permuted(x.shape(), indexing.order)), inverse(indexing.order));
}

Results index_slices(Call& call) {
  const Var x = with_rank(call.self(), 1);
  const int64_t axis = call.axis("dim");
  Var positions = reshape(call.tensor("index"), {-1});
  const bool fills = call.name() == "index_fill";
  if (fills) positions = from_zero(positions, x.size(axis));
  const Var source = cast(call.tensor(fills ? "value" : "source"), x.dtype()) * call.real("alpha", 1);
  const Var updates = broadcast_to(source, with_item(x.shape(), axis, positions.size(0)));
  const Combine combine = call.name() == "index_add" ? Combine::Add : Combine::Replace;
  return reshape(scatter_slices(x, axis, cast(positions, DType::I64), updates, combine), call.self().shape());
}

Results index_select(Call& call) {
  const Var picked = gather(with_rank(call.self(), 1), call.axis("dim"), reshape(call.tensor("index"), {-1}));
  return call.self().rank() == 0 ? reshape(picked, {}) : picked;
}

/// Crops x to its first `shape` elements along every axis except `whole_axis`.
Var corner(Var x, const Shape& shape, int64_t whole_axis = -1) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != whole_axis) x = narrow(x, axis, 0, shape.at(axis));
  }
  return x;
}

Results gather_elements(Call& call) {
  call.ignore({"sparse_grad"});
  const Var indices = with_rank(call.tensor("index"), 1);
  const int64_t axis = call.axis("dim");
  const Var table = corner(with_rank(call.self(), 1), indices.shape(), axis);
  return reshape(call.builder().add(GatherElements{axis}, {table, indices}), call.tensor("index").shape());
}

Results take_along(Call& call) {
  const Var x = call.self();
  const Var indices = call.tensor("indices");
  if (!call.has("dim")) return gather(reshape(x, {-1}), 0, reshape(indices, {-1}));
  const int64_t axis = call.axis("dim");
  const Shape shape = broadcast(with_item(x.shape(), axis, 1), indices.shape());
  const Var table = broadcast_to(x, with_item(shape, axis, x.size(axis)));
  return call.builder().add(GatherElements{axis}, {table, broadcast_to(from_zero(indices, x.size(axis)), shape)});
}

/// PyTorch lets the indices be smaller than x along the other axes, so they may cover only a corner of x.
Var scatter_elements(Var x, int64_t axis, Var indices, Var updates, Combine combine) {
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis || indices.size(other) == x.size(other)) continue;
    const int64_t size = indices.size(other);
    return overwrite(x, other, sequence(0, size),
                     scatter_elements(narrow(x, other, 0, size), axis, indices, updates, combine));
  }
  return x.builder().add(ScatterElements{axis, combine}, {x, indices, broadcast_to(updates, indices.shape())});
}

Results scatter(Call& call) {
  Var x = with_rank(call.self(), 1);
  const int64_t axis = call.axis("dim");
  const Var indices = with_rank(call.tensor("index"), 1);
  const Var updates =
      call.has("src") ? corner(with_rank(call.tensor("src"), 1), indices.shape()) : call.tensor("value");
  const std::string how = call.text("reduce", call.name() == "scatter_add" ? "sum" : "");
  const auto put = [&](Var target, Var values, Combine combine) {
    return scatter_elements(target, axis, indices, cast(values, target.dtype()), combine);
  };

  Combine combine = how.empty() ? Combine::Replace : Combine::Add;
  if (how == "prod" || how == "multiply") combine = Combine::Multiply;
  if (how == "amax" || how == "amin") combine = how == "amax" ? Combine::Max : Combine::Min;
  const bool include_self = call.flag("include_self", true);
  if (!include_self) {
    const bool is_extreme = combine == Combine::Max || combine == Combine::Min;
    x = put(x, is_extreme ? updates : scalar_like(x, combine == Combine::Multiply ? 1 : 0), Combine::Replace);
  }
  Var result = put(x, updates, combine);
  if (how == "mean") {
    const Var counts =
        put(full(x.builder(), x.dtype(), x.shape(), include_self ? 1 : 0), scalar_like(x, 1), Combine::Add);
    result = apply(is_float(x.dtype()) ? kDiv : kFloorDiv, result, clamp(counts, 1, kInfinity));
  }
  return reshape(result, call.self().shape());
}

Results masked_scatter(Call& call) {
  const Var x = call.self();
  const Var mask = broadcast_to(to_bool(call.tensor("mask")), broadcast(x.shape(), call.tensor("mask").shape()));
  const Var seen = x.builder().add(CumSum{0}, {cast(reshape(mask, {-1}), DType::I64)});
  const Var values = gather(reshape(call.tensor("source"), {-1}), 0, clamp(seen - 1, 0, kInfinity));
  return where(mask, reshape(values, mask.shape()), x);
}

Results embedding(Call& call) {
  call.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  return gather(call.tensor("weight"), 0, call.tensor("indices"));
}

Results embedding_bag(Call& call) {
  call.ignore({"scale_grad_by_freq", "sparse"});
  const Var indices = reshape(cast(call.tensor("indices"), DType::I64), {-1});
  Var rows = gather(call.tensor("weight"), 0, indices);
  if (call.has("per_sample_weights")) rows = rows * reshape(call.tensor("per_sample_weights"), {-1, 1});
  Var bounds = cast(call.tensor("offsets"), DType::I64);
  if (!call.flag("include_last_offset")) bounds = concat({bounds, indices_of(call.builder(), {indices.size(0)})}, 0);

  // `member` is a matrix that says which entries are in which bag.
  const int64_t bags = bounds.size(0) - 1;
  const Var entry = indices_of(call.builder(), sequence(0, indices.size(0)));
  Var member = apply(kAnd, apply(kGreaterEqual, entry, unsqueeze(narrow(bounds, 0, 0, bags), 1)),
                     apply(kLess, entry, unsqueeze(narrow(bounds, 0, 1, bags), 1)));
  if (const double padding = call.real("padding_idx", -1); padding >= 0)
    member = apply(kAnd, member, apply(kNotEqual, indices, padding));
  const Var counts = reduce(Reduce::Kind::Sum, to_float(member), {1});
  const int64_t mode = call.integer("mode", 0);
  if (mode == 0) return matmul(to_float(member), rows);
  if (mode == 1) return matmul(to_float(member), rows) / clamp(counts, 1, kInfinity);
  const Var smallest = reduce(Reduce::Kind::Min, rows, {0});
  const Var largest = reduce(Reduce::Kind::Max, where(unsqueeze(member, 2), rows, smallest), {1});
  return fill_where(squeeze(largest, 1), logical_not(counts), 0);
}

/// Counts the sorted boundaries that lie below each value.
Results search_sorted(Call& call) {
  call.ignore({"out_int32"});
  const Var values = call.tensor("self");
  Var boundaries = call.tensor(call.has("boundaries") ? "boundaries" : "sorted_sequence");
  if (boundaries.rank() > 1) boundaries = unsqueeze(boundaries, -2);
  const bool right = call.text("side") == "right" || call.flag("right");
  call.ignore({"right"});
  const Var below = combine(right ? kLessEqual : kLess, boundaries, unsqueeze(values, -1));
  return squeeze(reduce(Reduce::Kind::Sum, cast(below, DType::I64), {-1}), -1);
}

Results is_in(Call& call) {
  call.ignore({"assume_unique"});
  const Var candidates = reshape(call.tensor(call.has("test_elements") ? "test_elements" : "test_element"), {-1});
  const Var found =
      squeeze(reduce(Reduce::Kind::Max, combine(kEqual, unsqueeze(call.self(), -1), candidates), {-1}), -1);
  return call.flag("invert") ? logical_not(found) : found;
}

}  // namespace

Operators indexing_operators() {
  return {
      {"index _unsafe_index", index},
      {"index_put _unsafe_index_put _index_put_impl", index_put},
      {"_unsafe_masked_index", masked_index},
      {"index_select", index_select},
      {"index_copy index_add index_fill", index_slices},
      {"take",
       [](Call& call) {
         const Var flat = reshape(call.self(), {-1});
         return gather(flat, 0, from_zero(call.tensor("index"), flat.size(0)));
       }},
      {"gather", gather_elements},
      {"take_along_dim", take_along},
      {"scatter scatter_add scatter_reduce", scatter},
      {"masked_scatter", masked_scatter},
      {"embedding", embedding},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag},
      {"searchsorted bucketize", search_sorted},
      {"isin", is_in},
  };
}

}  // namespace hexcast::aten
