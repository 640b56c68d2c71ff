#include "hexcast/onnx/ops/common.h"
#include "hexcast/onnx/ops/exported_attention.h"

namespace hexcast::onnx {
namespace {

/// Resolves a position that may count from the end, and clamps it.
int64_t clamped(int64_t position, int64_t size, int64_t least, int64_t most) {
  return std::max(std::min(position < 0 ? position + size : position, most), least);
}

Results shape_of(Call& call) {
  const Var x = call.input(0);
  const int64_t start = clamped(call.integer("start", 0), x.rank(), 0, x.rank());
  return indices_of(call.builder(),
                    sub_list(x.shape(), start, clamped(call.integer("end", x.rank()), x.rank(), start, x.rank())));
}

Results reshape_to(Call& call) {
  const Var x = call.input(0);
  Shape shape = call.fixed_integers(1);
  const bool allows_zero = call.flag("allowzero");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !allows_zero) shape[axis] = x.shape().at(axis);
  }
  const std::optional<Var> transposed = as_plain_transpose(x, shape);
  return transposed ? *transposed : reshape(x, shape);
}

Results flatten(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(1);
  return reshape(x, {element_count(x.shape(), 0, axis), element_count(x.shape(), axis, x.rank())});
}

Results squeeze_axes(Call& call) {
  const Var x = call.input(0);
  const Ints axes = resolve_axes(call.list("axes", 1), x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x.size(axis) != 1 : std::ranges::count(axes, axis) == 0) shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Results unsqueeze_axes(Call& call) {
  Shape shape = call.input(0).shape();
  const Ints given = call.list("axes", 1);
  Ints axes = resolve_axes(given, std::ssize(shape) + std::ssize(given));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(call.input(0), shape);
}

Results transpose_axes(Call& call) {
  const Var x = call.input(0);
  const Ints all = sequence(0, x.rank());
  return transpose(x, resolve_axes(call.integers("perm", {all.rbegin(), all.rend()}), x.rank()));
}

Results slice(Call& call) {
  Var x = call.input(0);
  const Ints starts = call.list("starts", 1);
  const Ints ends = call.list("ends", 2);
  const Ints axes = call.has_input(3) ? call.fixed_integers(3) : call.integers("axes", sequence(0, std::ssize(starts)));
  const Ints steps = call.has_input(4) ? call.fixed_integers(4) : Ints(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t size = x.size(axes.at(i));
    const int64_t step = std::clamp<int64_t>(steps.at(i), -kMostElements, kMostElements);
    if (step == 0) fail("has a step of 0");
    const int64_t start = clamped(starts[i], size, 0, step > 0 ? size : size - 1);
    const int64_t end = step > 0 ? clamped(ends.at(i), size, 0, size) : clamped(ends.at(i), size, -1, size - 1);
    const int64_t count =
        size == 0 ? 0 : divide_up(std::max<int64_t>(step > 0 ? end - start : start - end, 0), std::abs(step));
    x = narrow(x, axes[i], count > 0 ? start : 0, count, step);
  }
  return x;
}

Results split_into_outputs(Call& call) {
  call.ignore({"num_outputs"});
  const Var x = call.input(0);
  const int64_t axis = call.axis(0);
  const auto count = std::ssize(call.node().outputs);
  Ints sizes = call.list("split", 1);
  if (sizes.empty()) {
    const int64_t most = divide_up(x.size(axis), count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<int64_t>(x.size(axis) - i * most, 0, most));
  }
  return split_by(x, axis, sizes);
}

/// Pads an axis with its own values, by a gather. Unlike the op Pad, it can repeat them more than once.
Var wrapped(Var x, int64_t axis, int64_t before, int64_t after, bool reflects) {
  const int64_t size = x.size(axis);
  if (size == 0) fail("cannot pad an empty axis with its own values");
  require_table({before + size + after});
  const int64_t period = reflects ? std::max<int64_t>(2 * size - 2, 1) : size;
  Ints sources = sequence(-before, size + after);
  for (int64_t& source : sources) {
    source = (source % period + period) % period;
    if (source >= size) source = period - source;
  }
  return gather(x, axis, indices_of(x.builder(), sources));
}

Var pad_by_mode(Call& call, Var x, Pad op) {
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const Var value = call.has_filled_input(2) ? call.input(2) : scalar_like(x, call.real("value", 0));
    op.value = value.scalar().value_or(0);
    if (value.scalar()) return pad(x, op);
    const Var is_inside = pad(broadcast_to(full(call.builder(), DType::Bool, {}, 1), x.shape()), op);
    return where(is_inside, pad(x, op), reshape(value, {}));
  }
  call.ignore({"value"});
  call.ignore_input(2);
  op.mode = mode == "edge" ? Pad::Mode::Edge : Pad::Mode::Reflect;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t widest = std::max(op.before[axis], op.after[axis]);
    if (widest == 0 || mode == "edge" || (mode == "reflect" && widest < x.size(axis))) continue;
    x = wrapped(x, axis, std::exchange(op.before[axis], 0), std::exchange(op.after[axis], 0), mode == "reflect");
  }
  return pad(x, op);
}

/// Crops x by the negative widths, and leaves the others in `op`.
Var cropped(Var x, Pad& op) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    for (const int64_t width : {op.before[axis], op.after[axis]}) {
      if (width < -kMostElements || width > kMostElements) fail("pads by {}, which is too much", width);
    }
    const int64_t begin = -std::min<int64_t>(op.before[axis], 0);
    x = narrow(x, axis, begin, x.size(axis) - begin + std::min<int64_t>(op.after[axis], 0));
    op.before[axis] = std::max<int64_t>(op.before[axis], 0);
    op.after[axis] = std::max<int64_t>(op.after[axis], 0);
  }
  return x;
}

Results pad_axes(Call& call) {
  const Var x = call.input(0);
  const Ints widths = call.list("pads", 1);
  const Ints axes = resolve_axes(call.has_input(3) ? call.fixed_integers(3) : sequence(0, x.rank()), x.rank());
  if (widths.size() != 2 * axes.size()) fail("has {} for {} axes", count_of(widths.size(), "width"), axes.size());
  Pad op = {Ints(x.rank(), 0), Ints(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    op.before.at(axes[i]) = widths[i];
    op.after.at(axes[i]) = widths[axes.size() + i];
  }
  const Var rest = cropped(x, op);
  return pad_by_mode(call, rest, op);
}

Results center_crop_or_pad(Call& call) {
  const Var x = call.input(0);
  const Shape sizes = fixed_shape(call, 1);
  const Ints axes = resolve_axes(call.integers("axes", sequence(0, x.rank())), x.rank());
  Pad op = {Ints(x.rank(), 0), Ints(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes.at(i) - x.size(axes[i]);
    op.before.at(axes[i]) = growth / 2;
    op.after.at(axes[i]) = growth - growth / 2;
  }
  const Var rest = cropped(x, op);
  return pad(rest, op);
}

/// Transposes the channels of an image, seen as a matrix with so many rows.
Var with_channels_transposed(Var x, int64_t rows) {
  return reshape(swap_axes(reshape(x, {x.size(0), rows, -1, x.size(2) * x.size(3)}), 1, 2), x.shape());
}

/// The IR has PyTorch's order of channels, which ONNX calls CRD.
Results move_blocks(Call& call) {
  const Var x = call.input(0, 4);
  const int64_t block = call.positive("blocksize");
  const bool is_pytorchs = call.choice("mode", {"DCR", "CRD"}) == "CRD";
  if (call.op_type() == "DepthToSpace") {
    const Var ordered = is_pytorchs ? x : with_channels_transposed(x, block * block);
    return call.aten("aten.pixel_shuffle", {{"self", ordered}, {"upscale_factor", block}});
  }
  const Var moved = call.aten("aten.pixel_unshuffle", {{"self", x}, {"downscale_factor", block}});
  return is_pytorchs ? moved : with_channels_transposed(moved, x.size(1));
}

Results triangle(Call& call) {
  const Var x = call.input(0);
  if (x.rank() < 2) fail("needs matrices");
  const Var offsets = counting(call.builder(), x.size(-1), 1, 2) - counting(call.builder(), x.size(-2), 0, 2);
  const Var diagonal = call.has_input(1) ? reshape(call.input(1), {}) : scalar_like(offsets, 0);
  return fill_where(x, apply(call.flag("upper", true) ? kLess : kGreater, offsets, diagonal), 0);
}

}  // namespace

Vars split_by(Var x, int64_t axis, const Ints& sizes) {
  Vars parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - begin) break;
    parts.push_back(narrow(x, axis, size > 0 ? begin : 0, size));
    begin += size;
  }
  if (begin != x.size(axis) || parts.size() != sizes.size())
    fail("its parts {} do not add up to {}", hexcast::to_string(sizes), x.size(axis));
  return parts;
}

Operators movement_operators() {
  return {
      {"Shape", shape_of},
      {"Size",
       [](Call& call) { return call.builder().constant(Tensor::of({}, Ints{element_count(call.input(0).shape())})); }},
      {"Reshape", reshape_to},
      {"Flatten", flatten},
      {"Squeeze", squeeze_axes},
      {"Unsqueeze", unsqueeze_axes},
      {"Transpose", transpose_axes},
      {"Slice", slice},
      {"Split", split_into_outputs},
      {"Concat", [](Call& call) { return concat(call.all_inputs(), call.integer("axis")); }},
      {"Expand",
       [](Call& call) { return broadcast_to(call.input(0), broadcast(call.input(0).shape(), fixed_shape(call, 1))); }},
      {"Tile", [](Call& call) { return tile(call.input(0), fixed_shape(call, 1)); }},
      {"Pad", pad_axes},
      {"CenterCropPad", center_crop_or_pad},
      {"DepthToSpace SpaceToDepth", move_blocks},
      {"Trilu com.microsoft.Trilu", triangle},
  };
}

}  // namespace hexcast::onnx
