// Several moves in a row, which Qualcomm's compiler merges with each other and with a convolution.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

Pool::Kind kind_of_pool(const std::string& op) { return op == "max_pool" ? Pool::Kind::Max : Pool::Kind::Average; }

Var padded(Var x, int64_t axis, int64_t before, int64_t after) {
  const Ints none(x.rank(), 0);
  return pad(x, {with_item(none, axis, before), with_item(none, axis, after)});
}

Var moved(Var x, const std::string& op, int64_t axis) {
  const int64_t size = x.size(axis);
  if (op == "nothing") return x;
  if (op == "pad_start") return padded(x, axis, 2, 0);
  if (op == "pad_end") return padded(x, axis, 0, 1);
  if (op == "cat") return concat({x, apply(kAbs, x)}, axis);
  if (op == "twice") return concat({x, x}, axis);
  if (op == "transpose") return swap_axes(x, axis, axis % (x.rank() - 1) + 1);
  if (op == "merge" && axis > 0) return unsqueeze(merge_axes(x, axis - 1, axis + 1), axis);
  if (op == "abs") return apply(kAbs, x);
  if (op == "spread" || op == "repeat") {
    const AxisView view(x.shape(), axis);
    const Var lines = reshape(x, {view.outer, view.size, 1, view.inner});
    const Var doubled = op == "spread" ? padded(lines, 2, 0, 1) : tile(lines, {1, 1, 2, 1});
    return reshape(doubled, with_item(x.shape(), axis, 2 * size));
  }
  if (size < 3 || op == "merge") fail("would leave nothing");
  if (op == "crop_start") return narrow(x, axis, 1, size - 1);
  if (op == "crop_end") return narrow(x, axis, 0, size - 1);
  if (op == "crop") return narrow(x, axis, 1, size - 2);
  if (op == "stride") return narrow(x, axis, 1, size / 2, 2);
  if (op == "roll") return concat({narrow(x, axis, 2, size - 2), narrow(x, axis, 0, 2)}, axis);
  return flip(x, axis);
}

/// The NPU keeps an image in tiles for most of these ops. A move then often changes only an offset into the tiles.
Var computed(Draft& draft, Var x, const std::string& op) {
  if (op == "input" || op == "nothing") return x;
  if (op == "reshape") return move_axis(moved(move_axis(x, 1, -1), "repeat", 2), -1, 1);
  const auto constant = [&](const Shape& shape) { return draft.builder.constant(draft.random.tensor(shape)); };
  const int64_t width = x.size(-1);
  if (op == "linear") return linear(x, constant({width, width}), constant({width}));
  if (op == "matmul") return matmul(x, swap_axes(x, -1, -2));
  if (op == "softmax") return draft.builder.add(Softmax{}, {x});
  if (op == "layer_norm") return draft.builder.add(LayerNorm{1e-2}, {x, constant({width}), constant({width})});
  if (op == "sum") return reduce(Reduce::Kind::Sum, x, {1});
  if (op == "mean") return reduce(Reduce::Kind::Mean, x, {2, 3});
  if (op == "add") return x + computed(draft, draft.input(x.shape()), "conv");
  if (op == "resize") return draft.builder.add(Resize{Resize::Mode::Linear, {x.size(2) * 2, x.size(3) * 2}}, {x});
  if (op.ends_with("pool")) return draft.builder.add(Pool{kind_of_pool(op), {3, 3}, {1, 1}, {1, 1}}, {x});
  const int64_t groups = op == "depthwise" ? x.size(1) : 1;
  const Var weights = constant({x.size(1), x.size(1) / groups, 3, 3});
  const Var y = draft.builder.add(Conv{{1, 1}, {1, 1}, {1, 1}, groups}, {x, weights});
  return op == "relu" ? clamp(y, 0, kInfinity) : y;
}

Var source(Draft& draft) { return computed(draft, draft.input(draft.shape()), draft.text("after")); }

Vars chain(Draft& draft) {
  Var x = source(draft);
  const bool is_channels_last = draft.is("layout", "channels_last");
  if (is_channels_last) x = move_axis(x, 1, -1);
  for (const int64_t axis : draft.shape("axes")) {
    for (const char* knob : {"op", "second", "third"}) x = moved(x, draft.text(knob), axis);
  }
  if (is_channels_last) x = move_axis(x, -1, 1);
  if (element_count(x.shape()) > 100'000 || x.size(1) > 128) fail("is too slow");
  return {computed(draft, x, draft.text("then"))};
}

Var window(Draft& draft, Var x) {
  const std::string op = draft.text("op");
  const auto both = [&](const std::string& knob) { return Ints(2, draft.number(knob)); };
  const int64_t kernel = draft.number("kernel");
  const int64_t channels = x.size(1);
  if (op.ends_with("pool")) {
    if (2 * draft.number("padding") > kernel || !draft.is("dilation", "1")) fail("is no pool of PyTorch");
    return draft.builder.add(Pool{kind_of_pool(op), both("kernel"), both("stride"), both("padding")}, {x});
  }
  Conv conv = {both("stride"), both("padding"), both("dilation"), op == "depthwise" ? channels : 1};
  conv.transposed = op == "transposed";
  if (conv.transposed) conv.output_padding = {0, 0};
  const Tensor weights = draft.random.tensor({channels, channels / conv.groups, kernel, kernel});
  return draft.builder.add(conv, {x, draft.builder.constant(weights)});
}

Vars padded_window(Draft& draft) {
  Var x = source(draft);
  const Ints widths = draft.shape("widths");
  Pad op = {Ints(4, 0), Ints(4, 0), draft.is("mode", "reflect") ? Pad::Mode::Reflect : Pad::Mode::Constant};
  for (const int64_t axis : draft.shape("axes")) {
    if (draft.is("mode", "crop")) {
      if (widths[0] + widths[1] >= x.size(axis)) fail("would leave nothing");
      x = narrow(x, axis, widths[0], x.size(axis) - widths[0] - widths[1]);
      continue;
    }
    op.before[axis] = widths[0];
    op.after[axis] = widths[1];
  }
  return {window(draft, pad(x, op))};
}

}  // namespace

std::vector<Family> chain_families() {
  const std::string moves =
      "spread repeat pad_start pad_end crop_start crop_end crop stride roll flip cat twice transpose merge abs";
  return {{"chain",
           {{"op", moves},
            {"second", "nothing " + moves},
            {"third", "nothing " + moves},
            {"axes", "1 2 3 0 1x2 2x3"},
            {"layout", "channels_first channels_last"},
            {"shape", "1x4x8x8 1x32x4x8 2x5x7x9 1x3x1x16 1x1x8x8 1x32x14x14 3x8x12x1"},
            {"after", "input conv relu max_pool"},
            {"then", "nothing conv depthwise max_pool avg_pool resize mean add"},
            {"values", "unit"}},
           chain,
           120},
          {"sequence_chain",
           {{"op", moves},
            {"second", "nothing " + moves},
            {"third", "nothing " + moves},
            {"axes", "1 2 0 1x2"},
            {"layout", "channels_first"},
            {"shape", "1x8x32 1x13x64 2x9x5 1x33x40 6x16x32 10x12x8"},
            {"after", "input linear matmul softmax layer_norm"},
            {"then", "nothing linear matmul softmax layer_norm sum"},
            {"values", "unit"}},
           chain,
           60},
          {"padded_window",
           {{"op", "conv depthwise transposed max_pool avg_pool"},
            {"mode", "zeros reflect crop"},
            {"widths", "1x1 0x1 1x0 2x0 0x3 3x3 6x0 9x9"},
            {"axes", "2 3 2x3"},
            {"kernel", "3 1 2 5"},
            {"padding", "0 1 2"},
            {"stride", "1 2"},
            {"dilation", "1 2"},
            {"shape", "1x4x8x8 1x32x4x16 2x5x7x9 1x3x1x16 2x1x7x9"},
            {"after", "conv input reshape relu max_pool"},
            {"values", "unit"}},
           padded_window,
           120}};
}

}  // namespace hexcast::conformance
