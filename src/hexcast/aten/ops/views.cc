#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Results view(Call& call) {
  if (call.overload() == "dtype")
    fail("reinterprets the bits of one dtype as another, which the NPU cannot do; convert with .to()");
  if (call.has("other")) return reshape(call.self(), call.tensor("other").shape());
  return reshape(call.self(), call.integers(call.has("shape") ? "shape" : "size"));
}

Results flatten(Call& call) {
  if (call.self().rank() == 0) return reshape(call.self(), {1});
  return merge_axes(call.self(), call.axis("start_dim", 0), call.axis("end_dim", -1) + 1);
}

Results unflatten(Call& call) {
  const Var x = call.self();
  const int64_t axis = call.axis("dim");
  const Shape head = joined(sub_list(x.shape(), 0, axis), call.integers("sizes"));
  return reshape(x, joined(head, sub_list(x.shape(), axis + 1, x.rank())));
}

Results squeeze_axes(Call& call) {
  const Var x = call.self();
  Ints axes =
      call.has("dim") || call.has("dims") ? joined(call.integers("dim"), call.integers("dims")) : sequence(0, x.rank());
  for (int64_t& axis : axes) axis = resolve_axis(axis, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != 1 || std::ranges::count(axes, axis) == 0) shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Results permute(Call& call) {
  Ints order = call.integers("dims");
  for (int64_t& axis : order) axis = resolve_axis(axis, call.self().rank());
  return transpose(call.self(), order);
}

Results reverse_axes(Call& call) {
  Ints order = sequence(0, call.self().rank());
  std::ranges::reverse(order);
  return transpose(call.self(), order);
}

Results move_axes(Call& call) {
  const Var x = call.self();
  if (x.rank() == 0) return x;
  const Ints sources = call.integers("source");
  const Ints destinations = call.integers("destination");
  Ints order(x.rank(), -1);
  Ints others = sequence(0, x.rank());
  for (size_t i = 0; i < sources.size(); ++i) {
    order[resolve_axis(destinations.at(i), x.rank())] = resolve_axis(sources[i], x.rank());
    std::erase(others, resolve_axis(sources[i], x.rank()));
  }
  for (const int64_t axis : others) *std::ranges::find(order, -1) = axis;
  return transpose(x, order);
}

Results expand(Call& call) {
  call.ignore({"implicit"});
  Shape shape = call.has("other") ? call.tensor("other").shape() : call.integers("size");
  const Var x = with_rank(call.self(), std::ssize(shape));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.size(axis);
  }
  return broadcast_to(x, shape);
}

/// Python's rule for the ends of a slice.
int64_t clamp_index(int64_t index, int64_t size) {
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

Ints slice_positions(Call& call, int64_t size) {
  const int64_t step = call.integer("step", 1);
  if (step <= 0) fail("needs a positive step");
  const int64_t end = clamp_index(call.integer("end", size), size);
  Ints positions;
  for (int64_t at = clamp_index(call.integer("start", 0), size); at < end; at += std::min(step, size))
    positions.push_back(at);
  return positions;
}

Results slice(Call& call) {
  const int64_t axis = call.axis("dim");
  const Ints positions = slice_positions(call, call.self().size(axis));
  return narrow(call.self(), axis, positions.empty() ? 0 : positions[0], std::ssize(positions),
                call.integer("step", 1));
}

Results slice_scatter(Call& call) {
  const Var x = call.self();
  const int64_t axis = call.axis("dim");
  const Ints positions = slice_positions(call, x.size(axis));
  const Shape shape = with_item(x.shape(), axis, std::ssize(positions));
  return overwrite(x, axis, positions, broadcast_to(cast(call.tensor("src"), x.dtype()), shape));
}

Results select_index(Call& call) {
  const Var index = call.tensor("index");
  if (try_evaluate(index)) return select(call.self(), call.axis("dim"), call.integer("index"));
  const auto size = static_cast<double>(call.self().size(call.axis("dim")));
  return gather(call.self(), call.axis("dim"), where(apply(kLess, index, 0), index + size, index));
}

Results select_scatter(Call& call) {
  const Var x = call.self();
  const int64_t axis = call.axis("dim");
  const int64_t index = call.integer("index");
  return overwrite(x, axis, {index < 0 ? index + x.size(axis) : index},
                   unsqueeze(cast(call.tensor("src"), x.dtype()), axis));
}

Results narrow_axis(Call& call) {
  const int64_t axis = call.axis("dim");
  return narrow(call.self(), axis, clamp_index(call.integer("start"), call.self().size(axis)), call.integer("length"));
}

Vars split_into(Var x, int64_t axis, const Ints& sizes) {
  Vars parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    parts.push_back(narrow(x, axis, begin, size));
    begin += size;
  }
  return parts;
}

Vars split_evenly(Var x, int64_t axis, int64_t size) {
  if (size <= 0) return {x};
  Ints sizes(x.size(axis) / size, size);
  if (x.size(axis) % size != 0) sizes.push_back(x.size(axis) % size);
  return split_into(x, axis, sizes);
}

Results split_axis(Call& call) {
  const std::string_view name = call.has("split_sizes") ? "split_sizes" : "split_size";
  if (call.get(name).kind != torch::Argument::Kind::List)
    return split_evenly(call.self(), call.axis("dim"), call.integer(name));
  return split_into(call.self(), call.axis("dim"), call.integers(name));
}

Results chunk(Call& call) {
  const int64_t axis = call.axis("dim");
  return split_evenly(call.self(), axis,
                      divide_up(call.self().size(axis), std::max<int64_t>(call.integer("chunks"), 1)));
}

Results tensor_split(Call& call) {
  const int64_t axis = call.axis("dim");
  const int64_t size = call.self().size(axis);
  Ints ends = joined(call.integers("indices"), {size});
  if (const int64_t sections = call.integer("sections", 0); sections > 0) {
    ends.clear();
    for (int64_t i = 1; i <= sections; ++i) ends.push_back(i * (size / sections) + std::min(i, size % sections));
  }
  Vars parts;
  int64_t begin = 0;
  for (const int64_t end : ends) {
    parts.push_back(narrow(call.self(), axis, begin, std::max<int64_t>(clamp_index(end, size) - begin, 0)));
    begin = clamp_index(end, size);
  }
  return parts;
}

Results unbind(Call& call) {
  const int64_t axis = call.axis("dim");
  Vars parts;
  for (int64_t i = 0; i < call.self().size(axis); ++i) parts.push_back(select(call.self(), axis, i));
  return parts;
}

/// The positions `offset + index · strides`, for every index of `shape`.
Var strided_positions(Builder& builder, const Shape& shape, const Ints& strides, int64_t offset, int64_t limit) {
  const Tensor all = Tensor::of({limit}, sequence(0, limit));
  return builder.constant(Tensor::from_view(DType::I64, all.bytes(), shape, strides, offset));
}

Results unfold(Call& call) {
  const Var x = with_rank(call.self(), 1);
  const int64_t axis = call.axis("dimension");
  const int64_t size = call.integer("size");
  const int64_t step = std::max<int64_t>(call.integer("step"), 1);
  const Shape windows = {(x.size(axis) - size) / step + 1, size};
  return move_axis(gather(x, axis, strided_positions(x.builder(), windows, {step, 1}, 0, x.size(axis))), axis + 1, -1);
}

Results as_strided(Call& call) {
  // The strides refer to memory, so the elements are first transposed into their order in memory.
  const torch::TensorMeta& meta = call.meta("self");
  Ints order = sequence(0, call.self().rank());
  if (meta.strides.size() == order.size()) {
    std::ranges::stable_sort(order, std::greater{}, [&](int64_t axis) { return meta.strides[axis]; });
    const torch::TensorMeta sorted = {meta.dtype, permuted(meta.shape, order), permuted(meta.strides, order)};
    const Ints dense = dense_strides(sorted.shape);
    for (size_t axis = 0; axis < order.size(); ++axis) {
      if (sorted.shape[axis] > 1 && sorted.strides[axis] != dense[axis])
        fail("reads the storage of a non-contiguous slice; call .contiguous() first");
    }
  }
  const Var memory = reshape(transpose(call.self(), order), {-1});
  const int64_t offset = call.integer("storage_offset", meta.offset) - meta.offset;
  return gather(
      memory, 0,
      strided_positions(call.builder(), call.integers("size"), call.integers("stride"), offset, memory.size(0)));
}

Results diagonal_of(Call& call) {
  return diagonal(call.self(), call.integer("offset", 0), call.integer("dim1", 0), call.integer("dim2", 1));
}

Results same_values(Call& call) {
  call.ignore({"other", "dim_order"});
  return call.self();
}

}  // namespace

Operators view_operators() {
  return {
      {"alias detach lift_fresh positive real conj _conj resolve_conj resolve_neg", same_values, Aliases::Always},
      {"_neg_view", [](Call& call) { return -call.self(); }, Aliases::Always},
      {"to type_as contiguous", same_values, Aliases::IfUnchanged},
      {"clone conj_physical _conj_physical _to_copy lift_fresh_copy dim_order_ops._to_dim_order_copy "
       "dim_order_ops._clone_dim_order",
       same_values},
      {"view _unsafe_view view_as", view, Aliases::Always},
      {"reshape reshape_as", view, Aliases::IfViewable},
      {"flatten ravel", flatten, Aliases::IfViewable},
      {"unflatten", unflatten, Aliases::Always},
      {"squeeze", squeeze_axes, Aliases::Always},
      {"unsqueeze", [](Call& call) { return unsqueeze(call.self(), call.integer("dim")); }, Aliases::Always},
      {"atleast_1d atleast_2d", [](Call& call) { return with_rank(call.self(), spatial_axes_of(call)); },
       Aliases::Always},
      {"permute", permute, Aliases::Always},
      {"transpose swapdims", [](Call& call) { return swap_axes(call.self(), call.axis("dim0"), call.axis("dim1")); },
       Aliases::Always},
      {"swapaxes", [](Call& call) { return swap_axes(call.self(), call.axis("axis0"), call.axis("axis1")); },
       Aliases::Always},
      {"t numpy_T matrix_H", reverse_axes, Aliases::Always},
      {"mT mH adjoint", [](Call& call) { return swap_axes(call.self(), -1, -2); }, Aliases::Always},
      {"movedim moveaxis", move_axes, Aliases::Always},
      {"expand expand_as broadcast_to", expand, Aliases::Always},
      {"slice", slice, Aliases::Always},
      {"select", select_index, Aliases::Always},
      {"narrow", narrow_axis, Aliases::Always},
      {"split split_with_sizes unsafe_split unsafe_split_with_sizes", split_axis, Aliases::Always},
      {"chunk unsafe_chunk", chunk, Aliases::Always},
      {"tensor_split", tensor_split, Aliases::Always},
      {"unbind", unbind, Aliases::Always},
      {"unfold", unfold, Aliases::Always},
      {"as_strided", as_strided, Aliases::Always},
      {"diagonal", diagonal_of, Aliases::Always},
      {"slice_scatter", slice_scatter},
      {"select_scatter", select_scatter},
  };
}

}  // namespace hexcast::aten
