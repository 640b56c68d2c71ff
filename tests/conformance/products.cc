// Convolutions, matmuls, pools, resizes and grid samples.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

/// The emulator is slow.
void require_affordable(Var result, int64_t depth) {
  constexpr int64_t kMostMultiplications = 6'000'000;
  if (element_count(result.shape()) * depth > kMostMultiplications || element_count(result.shape()) > 150'000)
    fail("is too slow");
}

/// Their first channel is as the knob `channel` says.
Var weights_of(Draft& draft, const Shape& shape) {
  const int64_t depth = element_count(shape) / shape[0];
  const double bound = 2 / std::sqrt(static_cast<double>(depth));
  Tensor weights = draft.random.tensor(shape, -bound, bound);
  for (float& weight : weights.mutable_values<float>().first(depth)) {
    if (draft.is("channel", "tiny")) weight = static_cast<float>(Half(weight * 1e-6F));
    if (draft.is("channel", "zero")) weight = 0;
    if (draft.is("channel", "uniform")) weight = 0.25;
  }
  return draft.input_or_constant("operand", weights);
}

Vars with_bias(Draft& draft, Vars inputs, int64_t channels) {
  if (draft.is("bias", "none")) return inputs;
  const Tensor bias = draft.random.tensor({channels});
  inputs.push_back(draft.is("bias", "input") ? draft.input(bias) : draft.builder.constant(bias));
  return inputs;
}

/// A knob with a number for each spatial axis; one number stands for all axes that are longer than 1.
Ints per_axis(const Draft& draft, const std::string& knob, int64_t neutral) {
  Ints values = draft.shape(knob);
  if (values.size() > 1) return values;
  Ints all;
  for (const int64_t size : draft.shape("size")) all.push_back(size > 1 ? values[0] : neutral);
  return all;
}

Vars convolutions(Draft& draft) {
  const int64_t inputs = draft.number("inputs");
  const bool is_depthwise = draft.is("groups", "depthwise");
  const int64_t groups = is_depthwise ? inputs : draft.number("groups");
  const int64_t outputs = is_depthwise ? inputs * draft.number("multiplier") : draft.number("outputs");
  if (inputs % groups != 0 || outputs % groups != 0) fail("has groups that do not divide the channels");
  Conv op = {per_axis(draft, "stride", 1), per_axis(draft, "padding", 0), per_axis(draft, "dilation", 1), groups,
             draft.is("op", "transposed")};
  if (op.transposed) op.output_padding = Ints(op.stride.size(), 0);
  for (size_t axis = 0; axis < op.output_padding.size() && draft.is("output_padding", "most"); ++axis)
    op.output_padding[axis] = op.stride[axis] - 1;
  const Shape channels = op.transposed ? Shape{inputs, outputs / groups} : Shape{outputs, inputs / groups};
  const Shape kernel = per_axis(draft, "kernel", 1);
  const Var x = draft.input(joined({draft.number("batch"), inputs}, draft.shape("size")));
  const Var y = draft.builder.add(op, with_bias(draft, {x, weights_of(draft, joined(channels, kernel))}, outputs));
  require_affordable(y, element_count(kernel) * element_count(op.dilation) * std::max<int64_t>(inputs / groups, 8));
  return {y};
}

Var convolved_image(Draft& draft, const Conv& op, const Shape& weights) {
  const Var x = draft.input(joined({draft.number("batch"), weights[1] * op.groups}, draft.shape("size")));
  return draft.builder.add(op, {x, draft.builder.constant(draft.random.tensor(weights, -0.3, 0.3)),
                                draft.builder.constant(draft.random.tensor({weights[0]}))});
}

/// The compiler has forms of its own for the first convolution of a large image.
Vars stems(Draft& draft) {
  const int64_t kernel = draft.number("kernel");
  const Conv op = {per_axis(draft, "stride", 1), Ints(2, draft.is("padding", "half") ? kernel / 2 : 0), {1, 1}};
  const Var y = convolved_image(draft, op, {draft.number("outputs"), draft.number("inputs"), kernel, kernel});
  return {draft.is("then", "max_pool") ? draft.builder.add(Pool{Pool::Kind::Max, {3, 3}, {2, 2}, {1, 1}}, {y}) : y};
}

Vars upscaling_heads(Draft& draft) {
  const int64_t block = draft.number("block");
  const Conv pointwise = {{1, 1}, {0, 0}, {1, 1}};
  return {draft.builder.add(DepthToSpace{block}, {convolved_image(draft, pointwise, {3 * block * block, 8, 1, 1})})};
}

/// The compiler has forms of its own for a stride of 2 and for a dilation of 2.
Vars sparse_windows(Draft& draft) {
  const int64_t kernel = draft.number("kernel");
  const int64_t channels = draft.number("inputs");
  const int64_t groups = draft.is("groups", "depthwise") ? channels : 1;
  const Conv strided = {{2, 2}, Ints(2, kernel / 2), {1, 1}, groups};
  const Conv dilated = {{1, 1}, Ints(2, kernel - 1), {2, 2}, groups};
  return {convolved_image(draft, draft.is("op", "strided") ? strided : dilated,
                          {channels, channels / groups, kernel, kernel})};
}

Vars linear_layers(Draft& draft) {
  const Var x = draft.input(joined(draft.shape("rows"), {draft.number("inputs")}));
  const int64_t outputs = draft.number("outputs");
  if (outputs * x.size(-1) > 1'000'000) fail("is too slow");
  const Var y = draft.builder.add(MatMul{.transpose_b = true},
                                  with_bias(draft, {x, weights_of(draft, {outputs, x.size(-1)})}, outputs));
  require_affordable(y, x.size(-1));
  return {y};
}

Vars matmuls(Draft& draft) {
  const Shape rows = draft.shape("rows");
  const int64_t depth = draft.number("inputs");
  const MatMul op = {draft.is("second", "transposed")};
  Shape other = sub_list(rows, 0, std::ssize(rows) - 1);
  if (draft.is("second", "broadcast")) std::ranges::fill(other, 1);
  other = joined(other, op.transpose_b ? Shape{draft.number("outputs"), depth} : Shape{depth, draft.number("outputs")});
  if (element_count(other) > 300'000) fail("is too slow");
  const Var a = draft.input(joined(rows, {depth}));
  const Var y = draft.builder.add(op, {a, draft.input(draft.random.tensor(other, -0.125, 0.5))});
  require_affordable(y, depth);
  return {y};
}

Var images(Draft& draft) {
  return draft.input(joined({draft.number("batch"), draft.number("inputs")}, draft.shape("size")));
}

Vars pools(Draft& draft) {
  const Var x = images(draft);
  const Ints kernel = draft.is("kernel", "all") ? draft.shape("size") : per_axis(draft, "kernel", 1);
  const Pool op = {draft.is("op", "max") ? Pool::Kind::Max : Pool::Kind::Average,
                   kernel,
                   per_axis(draft, "stride", 1),
                   per_axis(draft, "padding", 0),
                   draft.is("rounding", "ceil"),
                   draft.is("op", "padded_average")};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    if (2 * op.padding[axis] > kernel[axis]) fail("has more padding than PyTorch takes");
  }
  const Var y = draft.builder.add(op, {x});
  require_affordable(y, element_count(kernel));
  return {y};
}

Vars resizes(Draft& draft) {
  const Resize op = {draft.is("op", "nearest") ? Resize::Mode::Nearest : Resize::Mode::Linear, draft.shape("result"),
                     draft.is("op", "corners")};
  const Var y = draft.builder.add(op, {images(draft)});
  require_affordable(y, 4);
  return {y};
}

Vars grid_samples(Draft& draft) {
  const std::map<std::string, GridSample::Outside> outsides = {{"zeros", GridSample::Outside::Zeros},
                                                               {"border", GridSample::Outside::Border},
                                                               {"reflection", GridSample::Outside::Reflection}};
  const GridSample op = {draft.is("op", "nearest") ? GridSample::Mode::Nearest : GridSample::Mode::Linear,
                         outsides.at(draft.text("outside")), draft.is("align", "corners")};
  const Var x = images(draft);
  // The positions are few enough for 8 bits, and none lies halfway between two pixels.
  Tensor grid = draft.random.tensor({x.size(0), 5, 6, 2}, -20, 19, DType::I32).to(DType::F32);
  for (float& position : grid.mutable_values<float>()) position = (2 * position + 1) / 32;
  return {draft.builder.add(op, {x, draft.input(grid)})};
}

/// Narrows the family of all convolutions to the depthwise ones with a channel multiplier.
Family with_channel_multiplier(Family family) {
  const std::vector<Knob> narrowed = {{"op", "conv"},          {"inputs", "32 2 16 17 48"}, {"groups", "depthwise"},
                                      {"multiplier", "2 3 8"}, {"kernel", "3 1 2 5 7"},     {"padding", "0 1 3"},
                                      {"dilation", "1 2"},     {"output_padding", "none"}};
  for (const Knob& knob : narrowed) *std::ranges::find(family.knobs, knob.name, &Knob::name) = knob;
  return {"depthwise_multiplier", family.knobs, family.build, 24};
}

}  // namespace

std::vector<Family> product_families() {
  const Knob batch = {"batch", "1 2"};
  const Knob size = {"size", "8x8 7x9 1x8 1x16 1x33 1x64 1x1024 16x1 31x33 2x65 20x20 3x4x5"};
  const Knob image_size = {"size", "8x8 7x9 1x8 16x1 31x33 2x65 64x64 1x1025"};
  const Knob inputs = {"inputs", "4 1 3 8 31 32 33 64"};
  const Knob depth = {"inputs", "32 1 7 8 31 33 64 96 1023 1024 1025 65536"};
  const Knob outputs = {"outputs", "8 1 7 32 33 64 65"};
  const Knob rows = {"rows", "4 1 7 32 33 1025 2x9 2x3x8 2x2x3x5"};
  const Knob stride = {"stride", "1 2 3 4"};
  const Knob operand = {"operand", "constant input"};
  const Knob bias = {"bias", "none int32 float input"};
  const Knob channel = {"channel", "plain tiny zero uniform"};
  const Knob weights = {"weights", "8 4 blocks 16 2 per_tensor float"};
  std::vector<Family> families = {
      {"conv",
       {{"op", "conv transposed"},
        size,
        batch,
        inputs,
        outputs,
        {"groups", "1 depthwise 2"},
        {"multiplier", "1 2"},
        {"kernel", "3 1 2 5 7 9 19"},
        stride,
        {"padding", "0 1 2 3 9"},
        {"dilation", "1 2 3"},
        {"output_padding", "none most"},
        operand,
        bias,
        weights,
        channel,
        values_knob(),
        among_knob()},
       convolutions,
       72},
      {"stem",
       {{"size", "96x96 96x100 112x128 100x130 66x75 134x136 160x224 240x236"},
        batch,
        {"inputs", "3 1 4"},
        {"outputs", "8 32 33"},
        {"kernel", "7 3 4 5"},
        {"stride", "2 1"},
        {"padding", "half none"},
        {"then", "nothing max_pool"},
        values_knob()},
       stems,
       12},
      {"upscaling_head",
       {{"size", "16x16 17x33 8x40 50x64"}, batch, {"block", "2 3 4"}, values_knob()},
       upscaling_heads,
       6},
      {"sparse_window",
       {{"op", "strided dilated"},
        {"size", "14x14 16x10 12x16 7x8 28x27 56x56"},
        batch,
        {"inputs", "32 3 8 72"},
        {"groups", "depthwise 1"},
        {"kernel", "3 5"},
        values_knob(),
        among_knob()},
       sparse_windows,
       18},
      {"linear", {rows, depth, outputs, operand, bias, weights, channel, values_knob()}, linear_layers, 36},
      {"matmul",
       {rows,
        depth,
        outputs,
        {"second", "plain transposed broadcast"},
        {"factor", "limited signed"},
        {"allowance", "usual"},
        values_knob()},
       matmuls,
       18},
      {"pool",
       {{"op", "max average padded_average"},
        size,
        batch,
        inputs,
        {"kernel", "2 3 5 8 all"},
        stride,
        {"padding", "0 1 2"},
        {"rounding", "floor ceil"},
        values_knob(),
        among_knob()},
       pools,
       30},
      {"resize",
       {{"op", "nearest linear corners"},
        image_size,
        {"result", "16x16 4x4 7x5 33x65 1x1 1x2050"},
        batch,
        inputs,
        values_knob(),
        among_knob()},
       resizes,
       16},
      {"grid_sample",
       {{"op", "linear nearest"},
        {"size", "8x8 7x9 1x8 12x1 1x1 30x27"},
        {"outside", "zeros border reflection"},
        {"align", "centres corners"},
        batch,
        inputs,
        values_knob()},
       grid_samples,
       18},
  };
  families.push_back(with_channel_multiplier(families.front()));
  return families;
}

}  // namespace hexcast::conformance
