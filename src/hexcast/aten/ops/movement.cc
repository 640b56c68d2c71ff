#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Vars parts_of(Call& call, int64_t least_rank = 0) {
  Vars parts = call.tensors("tensors");
  for (Var& part : parts) part = with_rank(cast(part, call.result_type()), least_rank);
  return parts;
}

Results horizontal_stack(Call& call) {
  const Vars parts = parts_of(call, 1);
  return concat(parts, parts.at(0).rank() == 1 ? 0 : 1);
}

/// column_stack and dstack: a part that lacks the last axis gets one.
template <int64_t kRank>
Results stack_last(Call& call) {
  Vars parts = parts_of(call, kRank - 1);
  for (Var& part : parts) part = part.rank() < kRank ? unsqueeze(part, -1) : part;
  return concat(parts, kRank - 1);
}

Results repeat_interleave(Call& call) {
  call.ignore({"output_size"});
  const bool repeats_positions = !call.has("self");
  const std::optional<Tensor> repeats = try_evaluate(call.tensor("repeats"));
  if (!repeats) fail("gives a shape that depends on the values; use constant repeats");
  Var x = repeats_positions ? indices_of(call.builder(), sequence(0, repeats->size())) : call.self();
  if (!call.has("dim")) x = reshape(x, {-1});
  const int64_t axis = resolve_axis(call.integer("dim", 0), x.rank());
  const Ints counts = repeats->to_vector<int64_t>();
  if (counts.size() == 1) {
    const AxisView view(x.shape(), axis);
    const Var copies = tile(reshape(x, {view.outer * view.size, 1, view.inner}), {1, counts[0], 1});
    return reshape(copies, with_item(x.shape(), axis, view.size * counts[0]));
  }
  Ints positions;
  for (int64_t i = 0; i < std::ssize(counts); ++i)
    positions.insert(positions.end(), std::max<int64_t>(counts[i], 0), i);
  return gather(x, axis, indices_of(call.builder(), positions));
}

Results flip_axes(Call& call) {
  Var x = call.self();
  for (const int64_t axis : call.integers("dims")) x = flip(x, axis);
  return x;
}

Results rotate(Call& call) {
  const Ints plane = call.integers("dims", 2, {0, 1});
  Var x = call.self();
  for (int64_t turns = call.integer("k", 1) & 3; turns > 0; --turns)
    x = swap_axes(flip(x, plane[1]), plane[0], plane[1]);
  return x;
}

Results roll(Call& call) {
  const Ints shifts = call.integers("shifts");
  const Ints axes = call.integers("dims");
  Var x = axes.empty() ? reshape(call.self(), {-1}) : call.self();
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t axis = axes.empty() ? 0 : axes.at(i);
    const int64_t size = x.size(axis);
    const int64_t shift = size == 0 ? 0 : (shifts[i] % size + size) % size;
    x = concat({narrow(x, axis, size - shift, shift), narrow(x, axis, 0, size - shift)}, axis);
  }
  return reshape(x, call.self().shape());
}

template <class ShuffleOp>
Var shuffle_pixels(Var x, int64_t factor) {
  const Shape batch = sub_list(x.shape(), 0, x.rank() - 3);
  const Var shuffled = x.builder().add(ShuffleOp{factor}, {merge_axes(x, 0, x.rank() - 3)});
  return reshape(shuffled, joined(batch, sub_list(shuffled.shape(), 1, 4)));
}

Results channel_shuffle(Call& call) {
  const Var x = call.self();
  if (x.rank() == 4 && is_float(x.dtype())) return call.builder().add(ChannelShuffle{call.integer("groups")}, {x});
  const Var grouped = reshape(x, joined({x.size(0), call.integer("groups"), -1}, sub_list(x.shape(), 2, x.rank())));
  return reshape(swap_axes(grouped, 1, 2), x.shape());
}

template <bool kLower>
Results triangle(Call& call) {
  const Var x = call.self();
  const int64_t offset = call.integer("diagonal", 0) - (kLower ? 0 : 1);
  const Var lower = lower_triangle(call.builder(), x.size(-2), x.size(-1), offset);
  return fill_where(x, kLower ? logical_not(lower) : lower, 0);
}

Var embed_diagonal(Var x, int64_t offset) {
  const int64_t size = x.size(-1) + std::abs(offset);
  const Shape batch = sub_list(x.shape(), 0, x.rank() - 1);
  Ints positions;
  for (int64_t i = 0; i < x.size(-1); ++i) positions.push_back(i * (size + 1) + (offset > 0 ? offset : -offset * size));
  const Var zeros = full(x.builder(), x.dtype(), joined(batch, {size * size}), 0);
  return reshape(overwrite(zeros, -1, positions, x), joined(batch, {size, size}));
}

Results diag_embed(Call& call) {
  const Var matrices = embed_diagonal(call.self(), call.integer("offset", 0));
  const int64_t rank = matrices.rank();
  const Ints pair = {resolve_axis(call.integer("dim1", -2), rank), resolve_axis(call.integer("dim2", -1), rank)};
  Ints places = sequence(0, rank);
  std::erase_if(places, [&](int64_t axis) { return axis == pair[0] || axis == pair[1]; });
  return transpose(matrices, inverse(joined(places, pair)));
}

Results diag(Call& call) {
  const int64_t offset = call.integer("diagonal", 0);
  return call.self().rank() == 1 ? embed_diagonal(call.self(), offset) : diagonal(call.self(), offset, 0, 1);
}

Results broadcast_all(Call& call) {
  Vars parts = call.tensors("tensors");
  Shape shape;
  for (const Var part : parts) shape = broadcast(shape, part.shape());
  for (Var& part : parts) part = broadcast_to(part, shape);
  return parts;
}

Results meshgrid(Call& call) {
  Vars parts = call.tensors("tensors");
  const bool swapped = call.text("indexing") == "xy" && parts.size() > 1;
  Shape shape;
  for (const Var part : parts) shape.push_back(part.size(0));
  for (int64_t axis = 0; axis < std::ssize(parts); ++axis) {
    parts[axis] = broadcast_to(reshape(parts[axis], with_item(Ints(parts.size(), 1), axis, shape[axis])), shape);
    if (swapped) parts[axis] = swap_axes(parts[axis], 0, 1);
  }
  return parts;
}

Results difference(Call& call) {
  const int64_t axis = call.axis("dim", -1);
  Var x = call.self();
  if (call.integer("n", 1) == 0) {
    call.ignore({"prepend", "append"});
    return x;
  }
  if (call.has("prepend")) x = concat({cast(call.tensor("prepend"), x.dtype()), x}, axis);
  if (call.has("append")) x = concat({x, cast(call.tensor("append"), x.dtype())}, axis);
  for (int64_t n = call.integer("n", 1); n > 0; --n) {
    const int64_t size = x.size(axis) - 1;
    x = apply(x.dtype() == DType::Bool ? kXor : kSub, narrow(x, axis, 1, size), narrow(x, axis, 0, size));
  }
  return x;
}

Results pad_by_mode(Call& call) {
  return pad_like_torch(call.self(), call.integers("pad"), call.text("mode", "constant"), call.real("value", 0));
}

}  // namespace

Operators movement_operators() {
  return {
      {"copy",
       [](Call& call) { return broadcast_to(cast(call.tensor("src"), call.self().dtype()), call.self().shape()); }},
      {"cat concat concatenate", [](Call& call) { return concat(parts_of(call), call.integer("dim", 0)); }},
      {"stack", [](Call& call) { return stack(parts_of(call), call.integer("dim", 0)); }},
      {"hstack", horizontal_stack},
      {"column_stack", stack_last<2>},
      {"dstack", stack_last<3>},
      {"vstack row_stack", [](Call& call) { return concat(parts_of(call, 2), 0); }},
      {"repeat", [](Call& call) { return tile(call.self(), call.integers("repeats")); }},
      {"tile", [](Call& call) { return tile(call.self(), call.integers("dims")); }},
      {"repeat_interleave", repeat_interleave},
      {"flip", flip_axes},
      {"fliplr", [](Call& call) { return flip(call.self(), 1); }},
      {"flipud", [](Call& call) { return flip(call.self(), 0); }},
      {"rot90", rotate},
      {"roll", roll},
      {"pad constant_pad_nd", pad_by_mode},
      {"reflection_pad1d reflection_pad2d reflection_pad3d",
       [](Call& call) { return pad_like_torch(call.self(), call.integers("padding"), "reflect"); }},
      {"replication_pad1d replication_pad2d replication_pad3d",
       [](Call& call) { return pad_like_torch(call.self(), call.integers("padding"), "replicate"); }},
      {"pixel_shuffle",
       [](Call& call) { return shuffle_pixels<DepthToSpace>(call.self(), call.integer("upscale_factor")); }},
      {"pixel_unshuffle",
       [](Call& call) { return shuffle_pixels<SpaceToDepth>(call.self(), call.integer("downscale_factor")); }},
      Operator("channel_shuffle native_channel_shuffle", channel_shuffle).written_as("", "self groups"),
      {"tril", triangle<true>},
      {"triu", triangle<false>},
      {"diag", diag},
      {"diag_embed", diag_embed},
      {"broadcast_tensors", broadcast_all},
      {"meshgrid", meshgrid},
      {"diff", difference},
  };
}

}  // namespace hexcast::aten
