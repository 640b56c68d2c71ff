// Ops that move values, on floats, integers and booleans.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

Var data(Draft& draft) {
  if (draft.is("dtype", "float32")) return draft.input(draft.shape());
  const bool is_bool = draft.is("dtype", "bool");
  return draft.input(
      draft.random.tensor(draft.shape(), is_bool ? 0 : -1e6, is_bool ? 1 : 1e6, is_bool ? DType::Bool : DType::I32));
}

Vars moves(Draft& draft) {
  const Var x = data(draft);
  const int64_t axis = resolve_axis(draft.number("axis"), x.rank());
  const int64_t size = x.size(axis);
  const std::string op = draft.text("op");
  if (op == "reshape") return {reshape(x, {size, -1, 1})};
  if (op == "transpose" && x.rank() > 1) return {swap_axes(x, axis, (axis + 1) % x.rank())};
  if (op == "tile") return {tile(x, with_item(Ints(x.rank(), 1), axis, 3))};
  if (op == "cat") return {concat({x, data(draft), x}, axis)};
  if (op == "transpose" || size < 3) fail("would move nothing");
  if (op == "flip") return {flip(x, axis)};
  return {op == "slice" ? narrow(x, axis, 1, size - 2) : narrow(x, axis, 1, size / 3, 3)};
}

Vars indexing(Draft& draft) {
  const Var x = data(draft);
  const int64_t axis = resolve_axis(draft.number("axis"), x.rank());
  const int64_t size = x.size(axis);
  const Shape shape = with_item(x.shape(), axis, draft.number("count"));
  if (element_count(shape) > 100'000) fail("is too slow");
  const auto indices = [&](const Shape& sizes) {
    const DType dtype = draft.is("index_dtype", "int32") ? DType::I32 : DType::I64;
    return draft.input_or_constant("indices", draft.random.tensor(sizes, 0, static_cast<double>(size - 1), dtype));
  };
  if (draft.is("op", "gather")) return {gather(x, axis, indices({shape[axis]}))};
  if (draft.is("op", "gather_elements")) return {draft.builder.add(GatherElements{axis}, {x, indices(shape)})};
  // With one update in each line, no two collide.
  return {draft.builder.add(ScatterElements{axis}, {x, indices(with_item(shape, axis, 1)), narrow(x, axis, 0, 1)})};
}

/// A convolution before it lets the compiler fuse the two.
Vars cat_with_constant(Draft& draft) {
  Var x = draft.input({1, 4, 6, 6});
  if (draft.is("after", "conv"))
    x = draft.builder.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {x, draft.builder.constant(draft.random.tensor({8, 4, 3, 3}))});
  Vars parts = {x, full(draft.builder, DType::F32, x.shape(), std::stod(draft.text("number")))};
  if (draft.is("place", "first")) std::swap(parts[0], parts[1]);
  return {concat(parts, draft.number("axis"))};
}

Vars pads(Draft& draft) {
  const Var x = draft.input(draft.shape());
  Pad op = {Ints(x.rank(), 0), Ints(x.rank(), 0)};
  for (const int64_t axis : draft.is("axis", "last_two") ? Ints{-2, -1} : Ints{draft.number("axis")}) {
    op.before[resolve_axis(axis, x.rank())] = draft.shape("widths")[0];
    op.after[resolve_axis(axis, x.rank())] = draft.shape("widths")[1];
  }
  if (draft.is("mode", "number")) op.value = 0.75;
  if (draft.is("mode", "reflect")) op.mode = Pad::Mode::Reflect;
  if (draft.is("mode", "edge")) op.mode = Pad::Mode::Edge;
  const Var padded = pad(x, op);
  if (element_count(padded.shape()) > 200'000) fail("is too slow");
  return {draft.is("then", "transpose") ? move_axis(padded, x.rank() > 2 ? 1 : 0, -1) : padded};
}

Vars shuffles(Draft& draft) {
  const int64_t block = draft.number("block");
  const Shape shape = draft.shape();
  if (draft.is("op", "depth_to_space"))
    return {draft.builder.add(DepthToSpace{block}, {draft.input(with_item(shape, 1, shape[1] * block * block))})};
  return {
      draft.builder.add(SpaceToDepth{block}, {draft.input({shape[0], shape[1], shape[2] * block, shape[3] * block})})};
}

Vars channel_shuffles(Draft& draft) {
  const int64_t groups = draft.number("groups");
  const Shape shape = draft.shape();
  return {draft.builder.add(ChannelShuffle{groups}, {draft.input(with_item(shape, 1, shape[1] * groups))})};
}

}  // namespace

std::vector<Family> move_families() {
  const Knob shape = {"shape", kShapes};
  const Knob axis = {"axis", "-1 0 1"};
  const Knob dtype = {"dtype", "float32 int32 bool", "fp16"};
  return {
      {"move", {{"op", "reshape transpose slice stride flip tile cat"}, dtype, shape, axis, values_knob()}, moves, 28},
      {"five_axes",
       {{"order", "1x3x0x2x4 2x0x3x4x1 3x1x2x0x4 4x3x2x1x0 1x0x2x4x3 2x4x1x3x0"},
        {"shape", "3x5x6x7x32 1x50x1x4x12 2x2x9x2x3 8x8x8x8x8 1x33x3x4x9"},
        values_knob()},
       [](Draft& draft) -> Vars { return {transpose(draft.input(draft.shape()), draft.shape("order"))}; },
       12},
      {"turned_image",
       {{"shape", "1x3x64x64 1x2x65x97 1x4x128x70 1x3x224x224"}, values_knob()},
       [](Draft& draft) -> Vars { return {transpose(draft.input(draft.shape()), {0, 3, 2, 1})}; },
       4},
      {"index",
       {{"op", "gather gather_elements scatter"},
        dtype,
        {"shape", std::string(kShapes) + " 16x40x16 70000x4"},
        axis,
        {"count", "5 1 46 1025"},
        {"indices", "input constant"},
        {"index_dtype", "int64 int32"},
        values_knob()},
       indexing,
       23},
      {"cat_constant",
       {{"number", "0.5 0 -2 100"}, {"place", "last first"}, {"axis", "1 2 3"}, {"after", "conv input"}, values_knob()},
       cat_with_constant,
       8},
      {"pad",
       {{"mode", "zeros number reflect edge"},
        shape,
        {"axis", "-1 0 1 last_two"},
        {"widths", "1x1 0x3 2x0 9x8"},
        {"then", "nothing transpose"},
        values_knob(),
        among_knob()},
       pads,
       21},
      {"shuffle",
       {{"op", "depth_to_space space_to_depth"},
        {"block", "2 3 4"},
        {"shape", "1x1x4x4 1x3x7x9 2x8x8x8 1x33x2x5"},
        values_knob(),
        among_knob()},
       shuffles,
       6},
      {"channel_shuffle",
       {{"groups", "1 2 3 8 33"},
        {"shape", "1x1x4x4 1x3x7x9 2x8x8x8 1x33x2x5 1x58x28x28 1x300x1x9 1x513x1x1"},
        values_knob(),
        among_knob()},
       channel_shuffles,
       20},
  };
}

}  // namespace hexcast::conformance
