// The rewrites that simplify a graph, or make it cheaper.

#include "near_misses.h"

#include "hexcast/passes/channel_scales.h"

namespace hexcast::test::near_misses {
namespace {

TEST(NearMisses, RmsNorms) {
  check(passes::fuse_norms, adds("rms_norm"),
        {
            {Fires, "times an inverse root", GRAPH(x * inverse_root(mean(x * x) + 1e-6))},
            {Fires, "operands swapped where they commute", GRAPH(inverse_root(scalar_like(x, 1e-6) + mean(x * x)) * x)},
            {Fires, "over a root", GRAPH(x / root(mean(x * x) + 1e-6))},
            {Fires, "times one over a root", GRAPH(x * (1 / root(mean(x * x) + 1e-6)))},
            {Fires, "a sum over a count", GRAPH(x * inverse_root(over(sum(x * x), 7) + 1e-6))},
            {Fires, "a factor, then a divisor", GRAPH(x * inverse_root(over(sum(x * x) * 3, 7) + 1e-6))},
            {Fires, "a divisor, then a factor", GRAPH(x * inverse_root(over(sum(x * x), 7) * 3 + 1e-6))},
            {Fires, "axes that lie apart", GRAPH(x * inverse_root(mean(x * x, {1, 3}) + 1e-6))},
            {Fires, "no epsilon", GRAPH(x * inverse_root(mean(x * x))), Nans::Expected},
            {Fires, "a mean that is an output too", WITH(mean(x * x), x * inverse_root(y + 1e-6), y)},
            {Fires, "an encoded result", GRAPH(encoded(x * inverse_root(mean(x * x) + 1e-6), 1))},
            {Stays, "a number over the mean", GRAPH(x * inverse_root(0.5 / mean(x * x) + 1e-6))},
            {Stays, "the root over x", GRAPH(root(mean(x * x) + 1e-6) / x)},
            {Stays, "times the root", GRAPH(x * root(mean(x * x) + 1e-6))},
            {Stays, "over the inverse root", GRAPH(x / inverse_root(mean(x * x) + 1e-6))},
            {Stays, "two over the root", GRAPH(x * (2 / root(mean(x * x) + 1e-6)))},
            {Stays, "the root over one", GRAPH(x * over(root(mean(x * x) + 1e-6), 1))},
            {Stays, "an epsilon outside the root", GRAPH(x / (root(mean(x * x)) + 1e-3))},
            {Stays, "a negative epsilon", GRAPH(x * inverse_root(mean(x * x) + -0.1)), Nans::Expected},
            {Stays, "an epsilon less the mean", GRAPH(x * inverse_root(1e12 - mean(x * x)))},
            {Stays, "an epsilon for each channel", GRAPH(x * inverse_root(mean(x * x) + s.constant({4, 1, 1})))},
            {Stays, "a negative factor", GRAPH(x * inverse_root(mean(x * x) * -1 + 1e12))},
            {Stays, "a divisor of zero", GRAPH(x * inverse_root(over(mean(x * x), 0) + 1e-6)), Nans::Expected},
            {Stays, "the largest square", GRAPH(x * inverse_root(reduce(Kind::Max, x * x, {-1}) + 1e-6))},
            {Stays, "the squares of another value", WITH(s.input(x.shape()), x * inverse_root(mean(y * y) + 1e-6))},
            {Stays, "a product that is no square", GRAPH(x * inverse_root(mean(x * relu(x)) + 1e-6))},
            {Stays, "a norm that broadcasts another value",
             WITH(narrow(x, 0, 0, 1), x * inverse_root(mean(y * y) + 1e-6))},
            {Stays, "encoded squares", GRAPH(x * inverse_root(mean(encoded(x * x, 2)) + 1e-6))},
            {Stays, "an encoded mean", GRAPH(x * inverse_root(encoded(mean(x * x), 2) + 1e-6))},
            {Stays, "an encoded sum with the epsilon", GRAPH(x * inverse_root(encoded(mean(x * x) + 0.01, 2)))},
            {Stays, "an encoded inverse root", GRAPH(x * encoded(inverse_root(mean(x * x) + 1e-6), 2))},
            {Stays, "an encoded root", GRAPH(x / encoded(root(mean(x * x) + 0.01), 2))},
            {Stays, "a mean on the CPU",
             WITH(s.then_on(Unit::Cpu, x), x * inverse_root(s.then_on(Unit::Any, mean(y * y)) + 1e-6))},
        },
        85);
}

TEST(NearMisses, UnitVectors) {
  check(
      passes::fuse_norms, adds("rms_norm"),
      {
          {Fires, "the bound of F.normalize", GRAPH(x / clamp(root(sum(x * x)), 1e-12, kInfinity))},
          {Stays, "a bound that small vectors reach", GRAPH(x / clamp(root(sum(x * x)), 1e-6, kInfinity))},
          {Stays, "an upper bound too", GRAPH(x / clamp(root(sum(x * x)), 1e-12, 2))},
          {Stays, "an encoded bound", GRAPH(x / encoded(clamp(root(sum(x * x)), 1e-12, kInfinity), 2)), Nans::Expected},
      });
}

TEST(NearMisses, ATinyBoundStaysAnEpsilonInFloats) {
  Sketch s;
  const Graph fused = passes::fuse_norms(s.builder.finish({s.x / clamp(root(sum(s.x * s.x)), 1e-30, kInfinity)}));
  const auto norm = std::ranges::find_if(fused.nodes, [](const Node& node) { return node.as<RmsNorm>() != nullptr; });
  ASSERT_NE(norm, fused.nodes.end());
  EXPECT_GT(static_cast<float>(norm->as<RmsNorm>()->epsilon), 0);
}

Var standardized(Var y) { return y / root(mean(y * y) + 1e-5); }

TEST(NearMisses, LayerNorms) {
  check(passes::fuse_norms, adds("layer_norm"),
        {
            {Fires, "less its mean", GRAPH(standardized(x - mean(x)))},
            {Fires, "over channels", WITH(x - mean(x, {1}), y * inverse_root(mean(y * y, {1}) + 1e-5))},
            {Fires, "deviations that are an output too", WITH(x - mean(x), standardized(y), y)},
            {Stays, "the mean less x", GRAPH(standardized(mean(x) - x))},
            {Stays, "plus its mean", GRAPH(standardized(x + mean(x)))},
            {Stays, "less its sum", GRAPH(standardized(x - sum(x)))},
            {Stays, "a mean along another axis", GRAPH(standardized(x - mean(x, {2})))},
            {Stays, "a mean along more axes", GRAPH(standardized(x - mean(x, {2, 3})))},
            {Stays, "the mean of another value", GRAPH(standardized(x - mean(relu(x))))},
            {Stays, "x over the root of its variance", WITH(x - mean(x), x / root(mean(y * y) + 1e-5))},
            {Stays, "an encoded mean", GRAPH(standardized(x - encoded(mean(x), 1)))},
            {Stays, "encoded deviations", GRAPH(standardized(encoded(x - mean(x), 1)))},
        },
        85);
}

Var gaussian_gate(Var y) { return apply(kErf, y * 0.707107) + 1; }
Var cubic(Var y, double factor) { return (y + y * y * y * factor) * 0.797885; }
/// Is 0 but within 0.01 of `at`.
Var spike(Var y, double at) { return relu(clamp(1 - (y - at) * (y - at) * 1e4, -kInfinity, 1)); }

TEST(NearMisses, Gelus) {
  check(passes::fuse_activations, adds("gelu"),
        {
            {Fires, "with erf", GRAPH(x * 0.5 * gaussian_gate(x))},
            {Fires, "halved last", GRAPH(over(gaussian_gate(x) * x, 2))},
            {Fires, "of a clamped value", WITH(clamp(x, -1, 2), y * 0.5 * gaussian_gate(y))},
            {Fires, "a gate that is an output too", WITH(gaussian_gate(x), x * 0.5 * y, y)},
            {Stays, "another slope", GRAPH(x * 0.5 * (apply(kErf, x * 0.707) + 1))},
            {Stays, "a mirrored gate", GRAPH(x * 0.5 * (1 - apply(kErf, x * 0.707107)))},
            {Stays, "the quick form", GRAPH(x * apply(kSigmoid, x * 1.702))},
            {Stays, "the gate of another value", GRAPH(x * 0.5 * gaussian_gate(s.input(x.shape())))},
            {Stays, "a gate that broadcasts", GRAPH(x * 0.5 * gaussian_gate(narrow(x, 1, 0, 1)))},
            {Stays, "a slope for each channel", GRAPH(x * 0.5 * (apply(kErf, x * s.constant({4, 1, 1})) + 1))},
            {Stays, "a factor that is clamped far out", GRAPH(clamp(x, -kInfinity, 1e33) * 0.5 * gaussian_gate(x))},
            {Stays, "a small offset", GRAPH((x + 2e-6) * 0.5 * gaussian_gate(x))},
            {Stays, "a dead zone round zero", GRAPH((x - clamp(x, -2e-6, 2e-6)) * 0.5 * gaussian_gate(x))},
            {Stays, "a spike between probes", GRAPH(x * 0.5 * (gaussian_gate(x) + spike(x, 30)))},
            {Stays, "a pole between probes", GRAPH(x * 0.5 * (gaussian_gate(x) + 1e-8 / (x - 30.001)))},
            {Stays, "an encoded gate", GRAPH(x * 0.5 * encoded(gaussian_gate(x), 1))},
            {Stays, "a gate on the CPU", GRAPH(x * s.then_on(Unit::Any, gaussian_gate(s.then_on(Unit::Cpu, x))) * 0.5)},
        });
  check(passes::fuse_activations, adds("gelu_tanh"),
        {
            {Fires, "with tanh", GRAPH(x * 0.5 * (apply(kTanh, cubic(x, 0.044715)) + 1))},
            {Fires, "with a sigmoid", GRAPH(x * apply(kSigmoid, cubic(x, 0.044715) * 2))},
            {Stays, "another cubic", GRAPH(x * 0.5 * (apply(kTanh, cubic(x, 0.045)) + 1))},
            {Stays, "with erf", GRAPH(x * 0.5 * gaussian_gate(x))},
        });
}

TEST(NearMisses, HardActivations) {
  check(passes::fuse_activations, adds("hardswish"),
        {
            {Fires, "with ReLU6", GRAPH(over(x * clamp(x + 3, 0, 6), 6))},
            {Fires, "with two clamps", GRAPH(over(x * clamp(relu(x + 3), -kInfinity, 6), 6))},
            {Fires, "with a gate from 0 to 1", GRAPH(x * clamp(x * 0.1666667 + 0.5, 0, 1))},
            {Stays, "no upper bound", GRAPH(over(x * relu(x + 3), 6))},
            {Stays, "another shift", GRAPH(over(x * clamp(x + 2.5, 0, 5), 5))},
            {Stays, "six over the product", GRAPH(6 / (x * clamp(x + 3, 0, 6)))},
            {Stays, "an encoded first clamp", GRAPH(over(x * clamp(encoded(relu(x + 3), 4), -kInfinity, 6), 6))},
            {Stays, "integers", WITH(s.input({8}, DType::I64), y * clamp(y + 3, 0, 6))},
        });
  check(passes::fuse_activations, adds("hardsigmoid"),
        {
            {Fires, "with ReLU6", GRAPH(over(clamp(x + 3, 0, 6), 6))},
            {Stays, "a slope of a fifth", GRAPH(over(clamp(x + 2.5, 0, 5), 5))},
            {Stays, "a mirrored slope", GRAPH(over(clamp(scalar_like(x, 3) - x, 0, 6) * -1, 6))},
        });
}

bool drops_arithmetic(const Graph& before, const Graph& after) {
  return std::ranges::any_of(std::array{"add", "sub", "mul", "div"},
                             [&](const char* op) { return drops(op)(before, after); });
}

Var transposed_in_groups(Sketch& s) {
  return s.builder.add(Conv{{2, 2}, {0, 0}, {1, 1}, 2, true, {0, 0}}, {s.x, s.weights({4, 3, 2, 2}), s.weights({6})});
}

Var channels_last_conv(Sketch& s) {
  const Conv op = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .channels_last = true};
  return s.builder.add(op, {s.x, s.weights({4, 8, 1, 1})});
}

TEST(NearMisses, ScalesAndShiftsInWeights) {
  check(
      passes::fold_into_weights, drops_arithmetic,
      {
          {Fires, "a scale of channels", GRAPH(s.conv(x) * s.weights({4, 1, 1}))},
          {Fires, "a shift that comes first", GRAPH(s.weights({4, 1, 1}) + s.conv(x))},
          {Fires, "a difference and a quotient", GRAPH((s.dense(x) - s.weights({8})) / s.constant({8}))},
          {Fires, "a transposed convolution in groups", GRAPH(transposed_in_groups(s) * s.weights({6, 1, 1}))},
          {Fires, "channels that come last", GRAPH(channels_last_conv(s) * s.weights({4}))},
          {Fires, "through a reshape", GRAPH(reshape(s.conv(x), {2, 4, 64}) * s.weights({4, 1}))},
          {Fires, "a layer norm", GRAPH(s.layer_norm(x) * s.weights({8}) + s.weights({8}))},
          {Fires, "weights that another layer shares",
           WITH(s.weights({8, 8}), linear(x, y, {}) * 3, linear(-x, y, {}))},
          {Stays, "a constant less the layer", GRAPH(s.weights({8}) - s.dense(x))},
          {Stays, "a constant over the layer", GRAPH(s.constant({8}) / s.dense(x))},
          {Stays, "a scale of columns", GRAPH(s.conv(x) * s.weights({8}))},
          {Stays, "a scale of rows", GRAPH(s.dense(x) * s.weights({8, 1}))},
          {Stays, "rows of an image whose channels come last", GRAPH(channels_last_conv(s) * s.weights({4, 1, 1}))},
          {Stays, "a reshape that moves the channels", GRAPH(reshape(s.conv(x), {2, 64, 4}) * s.weights({4}))},
          {Stays, "a scale that broadcasts the layer", GRAPH(s.dense(x, 1) * s.weights({8}))},
          {Stays, "a layer that is an output too", WITH(s.conv(x), y * 3, y)},
          {Stays, "a second reader before the reshape", WITH(s.conv(x), reshape(y, {2, 4, 64}) * 3, relu(y))},
          {Stays, "a ReLU in between", GRAPH(relu(s.conv(x)) * -3)},
          {Stays, "a shift of an RMS norm", GRAPH(s.builder.add(RmsNorm{1e-6}, {x, s.constant({8})}) + s.weights({8}))},
          {Stays, "a bias that is an input", GRAPH(linear(x, s.weights({8, 8}), s.input({8})) * 3)},
          {Stays, "quantized weights", GRAPH(linear(x, s.per_channel({8, 8}, 0), {}) * 3)},
          {Stays, "an encoded layer", GRAPH(encoded(s.conv(x), 1) * 3)},
          {Stays, "an encoded reshape", GRAPH(encoded(reshape(s.conv(x), {2, 4, 64}), 1) * 3)},
          {Stays, "a divisor of zero", GRAPH(over(s.dense(x), 0))},
          {Stays, "a factor that overflows the weights", GRAPH(linear(x, s.constant({8, 8}), {}) * 3e38),
           Nans::Expected},
          {Stays, "a mask of minus infinity",
           GRAPH(s.dense(x, 2) + s.builder.constant(Tensor::of({2}, std::vector{0.0, -kInfinity}).to(DType::F32)))},
          {Stays, "a finite mask",
           GRAPH(s.dense(x, 2) + s.builder.constant(Tensor::of({2}, std::vector{0.0F, -1e4F})))},
          {Stays, "a scale on the CPU", GRAPH(s.then_on(Unit::Cpu, s.conv(x)) * 3)},
      });
}

bool makes_linear_layer(const Graph& /*before*/, const Graph& after) {
  return std::ranges::any_of(after.nodes, [&](const Node& node) { return is_linear_layer(after, node); });
}

TEST(NearMisses, ProductsWithConstants) {
  check(passes::fold_into_weights, makes_linear_layer,
        {
            {Fires, "a matrix", GRAPH(matmul(x, s.weights({8, 8})))},
            {Fires, "a batch of one matrix", GRAPH(matmul(x, s.weights({1, 1, 8, 8})))},
            {Fires, "a scale for each column", GRAPH(matmul(x, s.per_channel({8, 8}, 1)))},
            {Stays, "a matrix for each head", GRAPH(matmul(x, s.weights({1, 4, 8, 8})))},
            {Stays, "a constant on the left", GRAPH(matmul(s.weights({8, 8}), x))},
        });
}

bool leaves_no_node(const Graph& /*before*/, const Graph& after) { return after.nodes.empty(); }

TEST(NearMisses, Constants) {
  check(passes::fold_constants, leaves_no_node,
        {
            {Fires, "sums", GRAPH(sum(s.weights({4, 8})))},
            {Fires, "an encoding on the way", GRAPH(encoded(s.constant({8}) * 3, 2) + 1)},
            {Fires, "channels, transposed", GRAPH(transpose(s.per_channel({4, 4, 4}, 0), {1, 2, 0}))},
            {Fires, "channels that a reshape merges", GRAPH(reshape(s.per_channel({4, 4}, 1), {16}))},
            {Fires, "channels and another axis of their size", GRAPH(reshape(s.per_channel({2, 4, 2}, 1), {4, 4}))},
            {Fires, "an empty result", GRAPH(relu(narrow(x, 1, 0, 0)))},
            {Stays, "an input times zero", GRAPH(x * 0)},
        });
}

TEST(NearMisses, NeutralOperands) {
  check(passes::remove_no_ops, drops_arithmetic,
        {
            {Fires, "plus zero", GRAPH(apply(kAdd, x, 0))},
            {Fires, "one times", GRAPH(scalar_like(x, 1) * x)},
            {Fires, "over one", GRAPH(over(x, 1))},
            {Fires, "less a tensor of zeros", GRAPH(x - full(s.builder, DType::F32, {4, 8, 8}, 0))},
            {Stays, "zeros that give the shape", GRAPH(narrow(x, 1, 0, 1) - full(s.builder, DType::F32, {4, 8, 8}, 0))},
            {Fires, "an encoded result", GRAPH(encoded(apply(kMul, x, 1), 1))},
            {Stays, "zero less", GRAPH(0 - x)},
            {Stays, "one over", GRAPH(1 / x)},
            {Stays, "plus one", GRAPH(x + 1)},
            {Stays, "plus an epsilon", GRAPH(x + 1e-30)},
            {Stays, "times zero", GRAPH(x * 0)},
            {Stays, "ones but for the last", GRAPH(x * pad(full(s.builder, DType::F32, {7}, 1), {{0}, {1}}))},
        });
  check(
      passes::remove_no_ops, leaves_no_node,
      {
          {Fires, "and true", GRAPH(apply(kAnd, s.input({8}, DType::Bool), 1))},
          {Fires, "or false", GRAPH(apply(kOr, s.input({8}, DType::Bool), 0))},
          {Fires, "not not", GRAPH(apply(kNot, apply(kNot, s.input({8}, DType::Bool))))},
          {Fires, "a boolean through floats", GRAPH(cast(cast(s.input({8}, DType::Bool), DType::F32), DType::Bool))},
          {Fires, "a choice that is always false", GRAPH(where(full(s.builder, DType::Bool, {8}, 0), -x, x))},
          {Fires, "the same encoding", WITH(encoded(x, 1), encoded(s.builder.add(Requantize{}, {y}), 1))},
          {Stays, "the lowest bit of an integer", GRAPH(apply(kAnd, s.input({8}, DType::I64), 1))},
          {Stays, "or true", GRAPH(apply(kOr, s.input({8}, DType::Bool), 1))},
          {Stays, "not not of an integer", GRAPH(apply(kNot, apply(kNot, s.input({8}, DType::I64))))},
          {Stays, "a float through integers", GRAPH(cast(cast(x, DType::I32), DType::F32))},
          {Stays, "an integer through booleans", GRAPH(cast(cast(s.input({8}, DType::I64), DType::Bool), DType::I64))},
          {Stays, "a choice that varies",
           GRAPH(where(s.builder.constant(s.random.tensor({8}, 0, 1, DType::Bool)), s.input(x.shape()), x))},
          {Stays, "another encoding", GRAPH(encoded(s.builder.add(Requantize{}, {encoded(x, 2)}), 1))},
      });
}

bool drops_nodes(const Graph& before, const Graph& after) { return after.nodes.size() < before.nodes.size(); }

TEST(NearMisses, NeighbouringMoves) {
  check(
      passes::remove_no_ops, drops_nodes,
      {
          {Fires, "two transposes", GRAPH(transpose(transpose(x, {0, 2, 3, 1}), {1, 0, 2, 3}))},
          {Fires, "two reshapes", GRAPH(reshape(reshape(x, {8, 64}), {64, 8}))},
          {Fires, "a slice of a flip", GRAPH(narrow(flip(x, 3), 3, 1, 3, 2))},
          {Fires, "a tile that broadcasting does", GRAPH(x + tile(s.input({2, 1, 8, 8}), {1, 4, 1, 1}))},
          {Fires, "one of two tiles", GRAPH(tile(s.input({2, 1}), {1, 4}) * tile(s.input({2, 1}), {1, 4}))},
          {Stays, "a transpose that encodes", GRAPH(swap_axes(encoded(swap_axes(x, 1, 2), 1), 2, 3))},
          {Stays, "a reshape that encodes", GRAPH(reshape(encoded(reshape(x, {8, 64}), 1), {64, 8}))},
          {Stays, "a slice that encodes", GRAPH(narrow(encoded(narrow(x, 3, 1, 6), 1), 3, 1, 3))},
          {Stays, "a tile of a longer axis", GRAPH(x + tile(s.input({2, 2, 8, 8}), {1, 2, 1, 1}))},
          {Stays, "a tile that gives the shape", GRAPH(narrow(x, 1, 0, 1) + tile(s.input({2, 1, 8, 8}), {1, 4, 1, 1}))},
          {Stays, "a tile that encodes", GRAPH(x + encoded(tile(s.input({2, 1, 8, 8}), {1, 4, 1, 1}), 1))},
      });
  check(passes::remove_no_ops, drops("transpose"),
        {
            {Fires, "an axis of size 1", GRAPH(swap_axes(s.input({4, 1, 4}), 0, 1))},
            {Stays, "two axes of one size", GRAPH(swap_axes(s.input({4, 1, 4}), 0, 2))},
        });
}

Var masked(Sketch& s, Var y) { return where(s.input(y.shape(), DType::Bool), y, scalar_like(y, -kInfinity)); }

TEST(NearMisses, SoftmaxesOfOneScore) {
  check(passes::remove_no_ops, leaves_no_node,
        {
            {Fires, "a layer's score", GRAPH(softmax(s.dense(x, 1) * 0.125))},
            {Fires, "its logarithm", GRAPH(softmax(s.dense(x, 1), true))},
            {Stays, "a single row", GRAPH(softmax(s.dense(s.input({1, 8}))))},
            {Stays, "a masked score", GRAPH(softmax(masked(s, s.dense(x, 1)))), Nans::Expected},
            {Stays, "its logarithm, masked", GRAPH(softmax(masked(s, s.dense(x, 1)), true)), Nans::Expected},
        });
}

Var ends_in(Sketch& s, double last) {
  return pad(full(s.builder, DType::F32, {511}, 1), {{0}, {1}, Pad::Mode::Constant, last});
}

TEST(NearMisses, Duplicates) {
  check(
      passes::merge_duplicates, drops_nodes,
      {
          {Fires, "equal nodes", GRAPH(relu(x) + relu(x))},
          {Fires, "equal constants", WITH(reshape(x, {512}), y * ends_in(s, 2), y * ends_in(s, 2))},
          {Fires, "conversions for two units",
           WITH(encoded(x, 1), requantize(y, {}), requantize(s.then_on(Unit::Cpu, y), {}))},
          {Stays, "constants that differ at their end", WITH(reshape(x, {512}), y * ends_in(s, 2), y * ends_in(s, 3))},
          {Stays, "equal bytes in another shape",
           GRAPH(x * full(s.builder, DType::F32, {8, 1}, 2), x * full(s.builder, DType::F32, {8}, 2))},
          {Stays, "swapped operands", WITH(relu(x), x - y, y - x)},
          {Stays, "another axis", GRAPH(mean(x, {2}), mean(x, {3}))},
          {Stays, "another bound", GRAPH(clamp(x, 0, 1), clamp(x, 0, 2))},
          {Stays, "another encoding", GRAPH(encoded(-x, 1), encoded(-x, 2))},
          {Stays, "another unit", GRAPH(sum(s.then_on(Unit::Fp16, x)), sum(s.then_on(Unit::Cpu, x)))},
      });
}

TEST(NearMisses, HoistedSlices) {
  check(passes::hoist_slices, changes,
        {
            {Fires, "rows of a layer and a norm", GRAPH(narrow(s.layer_norm(s.dense(x)), 2, 3, 2))},
            {Fires, "an operand that broadcasts", GRAPH(narrow(x * s.input({2, 4, 1, 8}), 2, 3, 2))},
            {Fires, "an encoding on the way", GRAPH(narrow(-encoded(relu(x), 1), 2, 3, 2))},
            {Stays, "columns of a softmax", GRAPH(narrow(softmax(x), 3, 3, 2))},
            {Stays, "columns of a norm", GRAPH(narrow(s.layer_norm(x), 3, 3, 2))},
            {Stays, "rows of a convolution", GRAPH(narrow(s.conv(x), 2, 3, 2))},
            {Stays, "rows of a cumulative sum", GRAPH(narrow(s.builder.add(CumSum{2}, {x}), 2, 3, 2))},
            {Stays, "a step", GRAPH(narrow(-x, 2, 1, 3, 2))},
            {Stays, "a slice that encodes", GRAPH(encoded(narrow(-x, 2, 3, 2), 1))},
            {Stays, "a reader of other rows", WITH(-x, narrow(y, 2, 0, 2), narrow(y, 2, 1, 2))},
            {Stays, "a reader along another axis", WITH(-x, narrow(y, 2, 0, 2), narrow(y, 3, 0, 2))},
        });
}

Var wide_layer(Sketch& s) { return linear(s.x, s.per_channel({128, 8}, 0), s.weights({128})); }

TEST(NearMisses, SplitLinearLayers) {
  check(passes::split_linears, drops("slice"),
        {
            {Fires, "two parts", WITH(wide_layer(s), narrow(y, 3, 0, 32), narrow(y, 3, 64, 64))},
            {Fires, "parts behind moves",
             WITH(move_axis(reshape(wide_layer(s), {64, 2, 64}), 1, 0), narrow(y, 0, 0, 1), narrow(y, 0, 1, 1))},
            {Fires, "a scale for each input", GRAPH(narrow(linear(x, s.per_channel({64, 8}, 1), {}), 3, 32, 32))},
            {Stays, "rows", GRAPH(narrow(reshape(wide_layer(s), {64, 128}), 0, 0, 32))},
            {Stays, "interleaved parts", GRAPH(narrow(reshape(wide_layer(s), {64, 2, 2, 32}), 2, 1, 1))},
            {Stays, "a step", GRAPH(narrow(wide_layer(s), 3, 0, 32, 2))},
            {Stays, "parts that overlap", WITH(wide_layer(s), narrow(y, 3, 0, 96), narrow(y, 3, 32, 96))},
            {Stays, "a layer that is an output too", WITH(wide_layer(s), narrow(y, 3, 0, 32), y)},
            {Stays, "a reshape that encodes", GRAPH(narrow(encoded(reshape(wide_layer(s), {64, 128}), 1), 1, 0, 32))},
            {Stays, "a bias that is an input", GRAPH(narrow(linear(x, s.weights({64, 8}), s.input({64})), 3, 0, 32))},
        });
}

/// Its input is clipped at ±1, and its result at ±2.
Var quantized_layer(Sketch& s, Var weights) { return encoded(linear(encoded(s.x, 1), weights, {}), 2); }
Var quantized_layer(Sketch& s) { return quantized_layer(s, s.per_channel({8, 8}, 0)); }

TEST(NearMisses, FactorsInScales) {
  check(passes::fold_factors, drops_arithmetic,
        {
            {Fires, "a factor", GRAPH(encoded(quantized_layer(s) * 0.25, 0.5))},
            {Fires, "a divisor behind a transpose", GRAPH(encoded(over(swap_axes(quantized_layer(s), 1, 2), 4), 0.5))},
            {Fires, "weights that another layer shares",
             WITH(s.per_channel({8, 8}, 0), encoded(quantized_layer(s, y) * 0.25, 0.5), quantized_layer(s, y))},
            {Fires, "behind a product", GRAPH(encoded(encoded(matmul(quantized_layer(s), x), 4) * 0.25, 1))},
            {Stays, "a number over the layer", GRAPH(encoded(0.25 / quantized_layer(s), 0.5))},
            {Stays, "a negative factor", GRAPH(encoded(quantized_layer(s) * -0.25, 0.5))},
            {Stays, "a factor for each channel", GRAPH(encoded(quantized_layer(s) * s.constant({8}), 0.5))},
            {Stays, "a result that clips less", GRAPH(encoded(quantized_layer(s) * 0.25, 1))},
            {Stays, "a float result", GRAPH(quantized_layer(s) * 0.25)},
            {Stays, "float weights", GRAPH(encoded(quantized_layer(s, s.weights({8, 8})) * 0.25, 0.5))},
            {Stays, "a layer that is an output too", WITH(quantized_layer(s), encoded(y * 0.25, 0.5), y)},
            {Stays, "a layer times itself", WITH(quantized_layer(s), encoded(encoded(matmul(y, y), 4) * 0.25, 1))},
            {Stays, "a clamp in between", GRAPH(encoded(encoded(clamp(quantized_layer(s), -1, 1), 2) * 0.25, 0.5))},
        });
}

/// Attention's result [2, 4, 8, 8] times factors, with its heads and rows swapped.
Var turned_rows(Sketch& s, const Shape& factors) { return swap_axes(matmul(s.x, s.x) * s.input(factors), 1, 2); }

TEST(NearMisses, RowFactors) {
  check(
      passes::defer_row_factors, changes,
      {
          {Fires, "a factor for each row", GRAPH(reshape(turned_rows(s, {2, 1, 8, 1}), {2, 8, 32}))},
          {Stays, "a factor for each head", GRAPH(reshape(turned_rows(s, {2, 4, 8, 1}), {2, 8, 32}))},
          {Stays, "a factor for each column", GRAPH(reshape(turned_rows(s, {2, 1, 1, 8}), {2, 8, 32}))},
          {Stays, "a reshape that changes the rows", GRAPH(reshape(turned_rows(s, {2, 1, 8, 1}), {2, 32, 8}))},
          {Stays, "a reshape that takes the batch into the rows",
           GRAPH(reshape(turned_rows(s, {1, 1, 8, 1}), {1, 8, 64}))},
          {Stays, "a transpose that is an output too", WITH(turned_rows(s, {2, 1, 8, 1}), reshape(y, {2, 8, 32}), y)},
          {Stays, "a reshape that widens the encoding",
           WITH(encoded(matmul(x, x) * s.input({2, 1, 8, 1}), 1), encoded(reshape(swap_axes(y, 1, 2), {2, 8, 32}), 8))},
      });
}

TEST(NearMisses, MergedBatches) {
  check(passes::merge_batches, changes,
        {
            {Fires, "a product and a softmax", GRAPH(softmax(encoded(matmul(x, s.input(x.shape())), 2)))},
            {Stays, "keys that the heads share", GRAPH(matmul(x, s.input({2, 1, 8, 8})))},
            {Stays, "keys that the batch shares", GRAPH(matmul(x, s.input({1, 4, 8, 8})))},
            {Stays, "a linear layer", GRAPH(s.dense(x))},
        });
}

Var tokens(Sketch& s, const Shape& shape) { return encoded(s.input(shape), 4); }

TEST(NearMisses, RowsAsImages) {
  check(passes::stack_rows, changes,
        {
            {Fires, "a layer norm", GRAPH(encoded(s.layer_norm(tokens(s, {1, 32, 8})), 2))},
            {Fires, "a GELU", GRAPH(apply(kGelu, tokens(s, {40, 8})))},
            {Stays, "a batch", GRAPH(s.layer_norm(tokens(s, {2, 32, 8})))},
            {Stays, "rows that fill no image", GRAPH(s.layer_norm(tokens(s, {36, 8})))},
            {Stays, "a sum along the rows", GRAPH(s.builder.add(CumSum{0}, {tokens(s, {32, 8})}))},
        });
  check(passes::convolve_linears, adds("conv"),
        {
            {Fires, "a layer",
             GRAPH(encoded(linear(tokens(s, {1, 32, 8}), s.per_channel({8, 8}, 0), s.weights({8})), 2))},
            {Stays, "weights that are not transposed", GRAPH(matmul(tokens(s, {32, 8}), s.weights({8, 8})))},
            {Stays, "a bias that is an input", GRAPH(linear(tokens(s, {32, 8}), s.weights({8, 8}), s.input({8})))},
            {Stays, "floats", GRAPH(s.dense(s.input({32, 8})))},
        });
}

Var attend(Sketch& s, const Shape& keys, const Shape& mask) {
  return matmul(softmax(matmul(s.x, s.input(keys)) + s.input(mask)), s.input(keys));
}

TEST(NearMisses, Heads) {
  check(passes::split_heads, adds("concat"),
        {
            {Fires, "joined heads", GRAPH(reshape(swap_axes(attend(s, x.shape(), {2, 1, 8, 8}), 1, 2), {2, 8, 32}))},
            {Fires, "keys that the heads share", GRAPH(attend(s, {2, 1, 8, 8}, {1, 4, 1, 8}))},
            {Fires, "heads that a reshape cuts", GRAPH(reshape(attend(s, x.shape(), {1, 1, 8, 8}), {2, 2, 128}))},
            {Fires, "heads that a reshape merges with the batch",
             GRAPH(reshape(attend(s, x.shape(), {1, 1, 8, 8}), {8, 8, 8}))},
            {Fires, "a softmax across the heads", GRAPH(matmul(reshape(softmax(reshape(x, {2, 256})), x.shape()), x))},
            {Fires, "shares that are an output too", WITH(softmax(x), matmul(y, x), y)},
            {Stays, "a single head", WITH(narrow(x, 1, 0, 1), matmul(softmax(y), y))},
            {Stays, "no softmax", GRAPH(matmul(relu(x), x))},
            {Stays, "a softmax on the right", GRAPH(matmul(x, softmax(x)))},
        });
}

/// Whether a convolution's layout lasts to the next one, so that only the graph's ends need a transpose.
bool keeps_the_layout(const Graph& /*before*/, const Graph& after) { return count_of_op(after, "transpose") <= 2; }

TEST(NearMisses, Layouts) {
  check(
      passes::lay_out, keeps_the_layout,
      {
          {Fires, "a scale of channels", GRAPH(s.conv(s.conv(x) * s.weights({4, 1, 1})))},
          {Fires, "a slice and a pad", GRAPH(s.conv(pad(narrow(s.conv(x), 2, 1, 3, 2), {{0, 0, 1, 0}, {0, 0, 0, 2}})))},
          {Fires, "a join of rows", WITH(s.conv(x), s.conv(concat({y, -y}, 2)))},
          {Fires, "a mean of channels", WITH(s.conv(x), s.conv(y * mean(y, {1, 2})))},
          {Fires, "a cumulative sum", GRAPH(s.conv(s.builder.add(CumSum{2}, {s.conv(x)})))},
          {Fires, "a reshape of rows and columns", GRAPH(s.conv(reshape(s.conv(x), {2, 4, 4, 16})))},
          {Fires, "a norm of channels", GRAPH(s.conv(move_axis(s.layer_norm(move_axis(s.conv(x), 1, 3)), 3, 1)))},
          {Stays, "a norm of columns", GRAPH(s.conv(s.layer_norm(s.conv(x))))},
          {Stays, "a linear layer of columns", GRAPH(s.conv(s.dense(s.conv(x))))},
          {Stays, "a reshape of channels and rows", GRAPH(s.conv(reshape(s.conv(x), {1, 4, 16, 8})))},
          {Stays, "a transpose that encodes", GRAPH(s.conv(encoded(swap_axes(s.conv(x), 2, 3), 1)))},
      });
  check(passes::lay_out, drops("transpose"),
        {
            {Fires, "turned keys", GRAPH(matmul(x, swap_axes(x, 2, 3)))},
            {Stays, "turned queries", GRAPH(matmul(swap_axes(x, 2, 3), x))},
            {Stays, "keys with their heads and rows swapped", GRAPH(matmul(x, swap_axes(s.input({2, 8, 4, 8}), 1, 2)))},
        });
}

Var of_rank_six(Sketch& s) { return s.input({2, 3, 2, 3, 2, 3}); }

TEST(NearMisses, Ranks) {
  check(
      passes::lower_ranks, changes,
      {
          {Fires, "broadcasts along every other axis", GRAPH(encoded(of_rank_six(s) - s.input({2, 1, 2, 1, 2, 1}), 1))},
          {Fires, "broadcasts on both sides", GRAPH(s.input({1, 3, 1, 3, 1, 3}) - s.input({2, 1, 2, 1, 2, 1}))},
          {Fires, "a transpose without neighbours", GRAPH(transpose(of_rank_six(s), {5, 3, 1, 4, 2, 0}))},
          {Fires, "a mean of axes that lie apart", GRAPH(encoded(mean(of_rank_six(s), {0, 1, 4}), 1))},
          {Fires, "a slice that encodes", GRAPH(encoded(flip(encoded(of_rank_six(s), 4), 3), 1))},
          {Fires, "a pad with a value",
           GRAPH(pad(of_rank_six(s), {{0, 1, 0, 0, 2, 0}, {1, 0, 0, 0, 0, 0}, Pad::Mode::Constant, 5}))},
          {Fires, "a product that broadcasts", GRAPH(matmul(of_rank_six(s), s.input({1, 3, 1, 3, 3, 2})))},
          {Stays, "rank 4", GRAPH(x - mean(x))},
          {Stays, "a transpose of floats at rank 5", GRAPH(transpose(s.input({2, 3, 2, 3, 2}), {4, 2, 0, 3, 1}))},
      });
}

/// Scales the channels of every tensor that allows it.
Graph scale_all_channels(const Graph& graph) {
  Random random(3);
  passes::ChannelScales scales;
  for (const passes::ScalableTensor& tensor : passes::find_scalable_tensors(graph)) {
    const int64_t channels = graph.type(tensor.value).shape[tensor.channel_axis];
    scales[graph.values[tensor.producer->outputs[0]].name] = random.tensor({channels}, 0.1, 10).to_vector<float>();
  }
  return passes::scale_channels(graph, scales);
}

bool records_scales(const Graph& /*before*/, const Graph& after) {
  return std::ranges::any_of(after.nodes, [](const Node& node) { return !node.origin->channel_scales.empty(); });
}

TEST(NearMisses, ChannelScales) {
  check(scale_all_channels, records_scales,
        {
            {Fires, "through a ReLU", GRAPH(s.conv(relu(s.conv(x))))},
            {Fires, "a norm with two readers", WITH(s.layer_norm(x), s.dense(y), s.dense(y))},
            {Fires, "a reader in groups",
             GRAPH(s.builder.add(Conv{{1, 1}, {0, 0}, {1, 1}, 2}, {s.conv(x), s.weights({6, 2, 1, 1})}))},
            {Fires, "one weight for both layers", WITH(s.weights({8, 8}), linear(linear(x, y, {}), y, {}))},
            {Stays, "through ReLU6", GRAPH(s.conv(clamp(s.conv(x), 0, 6)))},
            {Stays, "a reader of another axis", GRAPH(s.dense(s.conv(x)))},
            {Stays, "a residual", WITH(s.conv(x), s.conv(y) + y)},
            {Stays, "a tensor that is an output too", WITH(s.conv(x), s.conv(y), y)},
            {Stays, "an output before the ReLU", WITH(s.conv(x), s.conv(relu(y)), y)},
            {Stays, "quantized weights", GRAPH(linear(s.dense(x), s.per_channel({8, 8}, 0), {}))},
            {Stays, "an encoded tensor", GRAPH(s.conv(encoded(s.conv(x), 1)))},
            {Stays, "an encoded ReLU", GRAPH(s.conv(encoded(relu(s.conv(x)), 1)))},
        });
}

}  // namespace
}  // namespace hexcast::test::near_misses
