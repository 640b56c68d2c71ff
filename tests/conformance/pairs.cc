// Two ops in a row, which Qualcomm's compiler may fuse or reorder.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

Var constant(Draft& draft, const Shape& shape, double bound) {
  return draft.builder.constant(draft.random.tensor(shape, -bound, bound));
}

Var convolution(Draft& draft, Var x, int64_t kernel, int64_t groups) {
  const int64_t channels = x.size(1);
  const Shape shape = {channels, channels / groups, kernel, kernel};
  const double bound = 4 / std::sqrt(static_cast<double>(element_count(shape, 1, 4)));
  const Conv op = {{1, 1}, {kernel / 2, kernel / 2}, {1, 1}, groups};
  return draft.builder.add(op, {x, constant(draft, shape, bound), constant(draft, {channels}, 1)});
}

Var along_rows(Draft& draft, Var x, const std::string& op) {
  const int64_t size = x.size(-1);
  if (op == "linear") return linear(x, constant(draft, {size, size}, 1), constant(draft, {size}, 1));
  if (op == "matmul") return matmul(x, draft.input(with_item(x.shape(), 2, size)));
  if (op == "softmax") return draft.builder.add(Softmax{}, {x});
  if (op == "rms_norm") return draft.builder.add(RmsNorm{1e-5}, {x, constant(draft, {size}, 1)});
  return draft.builder.add(LayerNorm{1e-5}, {x, constant(draft, {size}, 1), constant(draft, {size}, 1)});
}

Var step(Draft& draft, Var x, const std::string& op) {
  for (const UnaryFunction* function : {&kGelu, &kSigmoid, &kTanh, &kHardSwish, &kHardSigmoid, &kExp, &kAbs, &kElu}) {
    if (op == function->name) return apply(*function, x);
  }
  if (op == "conv" || op == "pointwise") return convolution(draft, x, op == "conv" ? 3 : 1, 1);
  if (op == "depthwise") return convolution(draft, x, 3, x.size(1));
  if (op == "transposed")
    return draft.builder.add(Conv{{2, 2}, {0, 0}, {1, 1}, 1, true, {0, 0}},
                             {x, constant(draft, {x.size(1), 4, 2, 2}, 1), constant(draft, {4}, 1)});
  if (op == "channel_add") return x + draft.input({1, x.size(1), 1, 1});
  if (op == "channel_mul") return x * draft.input({1, x.size(1), 1, 1});
  if (op == "flatten") return reshape(x, {1, 1, 1, -1});
  if (op == "relu" || op == "relu6") return clamp(x, 0, op == "relu" ? kInfinity : 6);
  if (op == "silu") return x * apply(kSigmoid, x);
  if (op == "prelu") return apply(kPrelu, x, constant(draft, {x.size(1), 1, 1}, 0.5));
  if (op == "add") return x + draft.input(x.shape());
  if (op == "mul") return x * draft.input(x.shape());
  if (op == "scale") return x * 0.375 - 1.5;
  if (op == "square") return x * x;
  if (op == "pad") return pad(x, {{0, 0, 1, 2}, {0, 0, 2, 1}});
  if (op == "pad_channels") return pad(x, {{0, 1, 0, 0}, {0, 2, 0, 0}});
  if (op == "slice") return narrow(x, 1, 1, x.size(1) - 2);
  if (op == "transpose") return swap_axes(x, 1, 3);
  if (op == "cat") return concat({x, full(draft.builder, DType::F32, x.shape(), 0.5)}, 1);
  if (op == "cat_with_input") return concat({x, draft.input(x.shape())}, 1);
  if (op == "mean") return reduce(Reduce::Kind::Mean, x, {2, 3});
  if (op == "resize") return draft.builder.add(Resize{Resize::Mode::Linear, {x.size(2) * 2, x.size(3) * 2}}, {x});
  if (!op.ends_with("pool")) return along_rows(draft, x, op);
  return draft.builder.add(Pool{op == "max_pool" ? Pool::Kind::Max : Pool::Kind::Average, {2, 2}, {2, 2}, {0, 0}}, {x});
}

Vars pair(Draft& draft) {
  return {step(draft, step(draft, draft.input(draft.shape()), draft.text("op")), draft.text("then"))};
}

/// The first op has the encoding of the clamp, which then needs no op of its own.
Vars implied_clamp(Draft& draft) {
  const Var x = step(draft, draft.input(draft.shape()), draft.text("op"));
  return {step(draft, step(draft, x, draft.text("clamp")), draft.text("then"))};
}

/// Qualcomm's compiler cuts an image into tiles by rules of its own, which a fused activation may not expect.
Vars activation_of_image(Draft& draft) {
  const Shape shape = {draft.number("batch"), draft.number("channels"), draft.number("height"), draft.number("width")};
  if (element_count(shape) > 60'000) fail("is too slow");
  const Var x = step(draft, draft.input(shape), draft.text("after"));
  return {step(draft, step(draft, x, draft.text("op")), draft.text("then"))};
}

/// A sequence gets first tokens, such as a class token or the zeros of a token shift, before a residual sum.
Vars shifted_sum(Draft& draft) {
  const Shape shape = {1, draft.number("tokens"), draft.number("channels")};
  const int64_t shift = draft.number("shift");
  Var x = along_rows(draft, draft.input(shape), "linear");
  if (draft.text("op").starts_with("pad")) {
    x = pad(x, {{0, shift, 0}, {0, draft.is("op", "pad") ? 0 : 3, 0}});
  } else {
    x = concat({full(draft.builder, DType::F32, with_item(shape, 1, shift), draft.is("op", "zeros") ? 0 : 0.5), x}, 1);
  }
  if (draft.is("then", "positions")) x = x + constant(draft, x.shape(), 1);
  if (draft.is("then", "gelu")) x = apply(kGelu, x);
  return {x + along_rows(draft, draft.input(x.shape()), "linear")};
}

/// An ELU with another slope, as import spells it. The workaround for exp adds the second clamp.
Vars clamp_twice(Draft& draft) {
  const Var x = draft.input(draft.shape());
  return {clamp(x, 0, kInfinity) + (apply(kExp, clamp(x, -kInfinity, 0)) - 1) * 0.5};
}

/// Quantized ops after a division in fp16, as in per-channel energy normalization.
Vars after_floats(Draft& draft) {
  const Shape shape = draft.shape();
  draft.builder.set_placement(Unit::Fp16);
  const Var ratio = draft.input(draft.random.tensor(shape, 0, 4)) / (draft.input(draft.random.tensor(shape, 0, 1)) + 1);
  draft.builder.set_placement(Unit::Any);
  const Var root = apply(kSqrt, ratio + 2);
  if (draft.is("op", "rsub")) return {1.25 - root};
  if (draft.is("op", "sub_tensor")) return {root - draft.input(draft.random.tensor(shape))};
  return {draft.is("op", "sub") ? root - 1.25 : root * 1.25};
}

/// An activation between two convolutions of volumes.
Vars volumes(Draft& draft) {
  const auto convolve = [&](Var x) {
    return draft.builder.add(Conv{{1, 1, 1}, {0, 0, 0}, {1, 1, 1}}, {x, constant(draft, {4, 4, 1, 1, 1}, 1)});
  };
  return {convolve(step(draft, convolve(draft.input({1, 4, 5, 8, 9})), draft.text("op")))};
}

}  // namespace

std::vector<Family> pair_families() {
  const std::string activations = "relu relu6 gelu sigmoid tanh hardswish hardsigmoid silu elu";
  const std::string others =
      "conv pointwise depthwise transposed channel_add channel_mul linear matmul add mul scale square abs exp prelu "
      "pad slice transpose cat mean resize "
      "max_pool avg_pool softmax layer_norm rms_norm ";
  const Knob shape = {"shape", "1x4x8x8 1x32x4x32 2x5x7x9"};
  const Knob values = {"values", "unit positive sparse"};
  return {
      {"fused",
       {{"op", "linear conv depthwise transposed add"},
        {"then", activations + " prelu add scale channel_add channel_mul flatten"},
        {"shape", "1x32x4x32"},
        {"values", "unit"},
        among_knob()},
       pair},
      {"pair",
       {{"op", others + activations}, {"then", others + activations}, shape, {"inner", "1 0.25", "16 8"}, values},
       pair,
       64},
      {"implied_clamp",
       {{"op", "conv depthwise linear add max_pool avg_pool silu"},
        {"then", "conv depthwise add max_pool cat_with_input prelu hardswish silu sigmoid"},
        {"clamp", "relu relu6"},
        {"shape", "1x4x8x8"},
        {"values", "unit wide"}},
       implied_clamp,
       64,
       "16 8"},
      {"pad_before_window",
       {{"op", "pad pad_channels"},
        {"then", "conv pointwise max_pool avg_pool"},
        {"shape", "1x1x8x8 1x1x1x64 2x1x7x9 1x4x8x8"},
        {"values", "unit"}},
       pair},
      {"activation_of_image",
       {{"op", "silu gelu hardswish sigmoid tanh prelu square"},
        {"after", "pointwise depthwise conv linear add layer_norm rms_norm"},
        {"then", "pointwise depthwise mean abs"},
        {"batch", "1 2"},
        {"channels", "32 3 16 40 96"},
        {"height", "8 1 5 9 10 11 12 13 17 18 20 24 33 40"},
        {"width", "8 1 2 4 7 9 10 12 20 33 40"},
        {"values", "unit"}},
       activation_of_image,
       100},
      {"shifted_sum",
       {{"op", "pad pad_both_ends zeros number"},
        {"then", "nothing positions gelu"},
        {"shift", "1 2 4"},
        {"tokens", "196 33 64"},
        {"channels", "192 32"},
        {"values", "unit"}},
       shifted_sum,
       24},
      {"clamp_twice", {{"shape", "2x5x1x3 1x32x4x32"}, {"values", "unit"}}, clamp_twice},
      {"after_floats", {{"op", "sub rsub sub_tensor mul"}, {"shape", "1x17x33 1x32x4x32"}}, after_floats, 0, "16 8"},
      {"volume", {{"op", "relu sigmoid gelu tanh"}, {"values", "unit"}}, volumes},
  };
}

}  // namespace hexcast::conformance
