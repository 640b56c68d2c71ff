// The rewrites that fold ops into constants, or remove them.

#include "near_misses.h"

#include "hexcast/passes/channel_scales.h"

namespace hexcast::test::near_misses {
namespace {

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

TEST(NearMisses, FactorsInFloatWeights) {
  check([](const Graph& graph) { return passes::fold_constants(passes::fold_factors(graph)); }, drops_arithmetic,
        {
            {Fires, "a factor", GRAPH(s.dense(x) * 0.125)},
            {Fires, "a divisor behind a transpose", GRAPH(over(swap_axes(s.dense(x), 1, 2), 8))},
            {Stays, "a factor that may make weights subnormal", GRAPH(s.dense(x) * 0.001)},
            {Stays, "a factor that may make weights overflow", GRAPH(s.dense(x) * 4)},
            {Stays, "a number over the layer", GRAPH(0.25 / s.dense(x))},
            {Stays, "a layer that is an output too", WITH(s.dense(x), y * 0.25, y)},
            {Stays, "a clamp in between", GRAPH(clamp(s.dense(x), -1, 1) * 0.25)},
        });
}

/// Scales the channels of every tensor that allows it.
Graph scale_all_channels(const Graph& graph) {
  Random random(3);
  passes::ChannelScales scales;
  for (const passes::ScalableChannels& channels : passes::find_scalable_channels(graph))
    scales[graph.values[channels.id()].name] = random.tensor({channels.count}, 0.1, 10).to_vector<float>();
  return passes::scale_channels(graph, scales);
}

Var max_pooled(Var y) { return y.builder().add(Pool{Pool::Kind::Max, {2, 2}, {2, 2}, {0, 0}}, {y}); }
Var doubled(Var y) { return y.builder().add(Resize{Resize::Mode::Linear, {2 * y.size(2), 2 * y.size(3)}}, {y}); }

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
            {Fires, "through a gate", GRAPH(s.dense(apply(kSigmoid, x) * s.dense(x)))},
            {Fires, "two layers that gate each other", GRAPH(s.dense(s.dense(x) * s.dense(x)))},
            {Stays, "a square", WITH(s.dense(x), s.dense(y * y))},
            {Stays, "a layer that gates itself", WITH(s.dense(x), s.dense(apply(kSigmoid, y) * y))},
            {Stays, "through ReLU6", GRAPH(s.conv(clamp(s.conv(x), 0, 6)))},
            {Stays, "a reader of another axis", GRAPH(s.dense(s.conv(x)))},
            {Fires, "a residual stream", WITH(relu(s.conv(x)), s.conv(relu(s.conv(relu(s.conv(y))) + y)))},
            {Fires, "a layer that reads and writes the stream", WITH(s.dense(x), s.dense(y - s.dense(y)))},
            {Fires, "a leaky ReLU", GRAPH(s.conv(apply(kPrelu, s.conv(x), 0.1)))},
            {Fires, "a pad, a pool and a resize",
             GRAPH(s.conv(doubled(max_pooled(pad(s.conv(x), {{0, 0, 1, 0}, {0, 0, 1, 2}})))))},
            {Fires, "a mean of each row", GRAPH(s.conv(mean(s.conv(x), {3})))},
            {Stays, "a global pool", GRAPH(s.dense(reshape(mean(s.conv(x), {2, 3}), {2, 4})))},
            {Stays, "a flattened image", GRAPH(s.dense(reshape(s.conv(x), {2, -1})))},
            {Stays, "a mean over the channels", GRAPH(s.dense(mean(s.conv(x), {1})))},
            {Stays, "a pool over a linear layer's outputs", GRAPH(s.dense(max_pooled(s.dense(x))))},
            {Stays, "a pad with ones",
             GRAPH(s.conv(pad(s.conv(x), {{0, 0, 1, 1}, {0, 0, 1, 1}, Pad::Mode::Constant, 1})))},
            {Stays, "a pad that shifts the channels",
             GRAPH(s.conv(pad(narrow(s.conv(x), 1, 0, 3), {{0, 1, 0, 0}, {0, 0, 0, 0}})))},
            {Stays, "a stream that is an output", WITH(s.conv(x), s.conv(y) + y)},
            {Stays, "a stream that begins at an input", GRAPH(s.conv(s.conv(x) + x))},
            {Stays, "an added constant", GRAPH(s.conv(s.conv(x) + s.constant({2, 4, 8, 8})))},
            {Stays, "a sum of unlike layers", GRAPH(s.conv(s.conv(x) + s.dense(x)))},
            {Stays, "a sum that broadcasts", GRAPH(s.dense(s.dense(x) + s.dense(x, 1)))},
            {Stays, "a tensor that is an output too", WITH(s.conv(x), s.conv(y), y)},
            {Stays, "an output before the ReLU", WITH(s.conv(x), s.conv(relu(y)), y)},
            {Stays, "quantized weights", GRAPH(linear(s.dense(x), s.per_channel({8, 8}, 0), {}))},
            {Stays, "an encoded tensor", GRAPH(s.conv(encoded(s.conv(x), 1)))},
            {Stays, "an encoded ReLU", GRAPH(s.conv(encoded(relu(s.conv(x)), 1)))},
        });
}

}  // namespace
}  // namespace hexcast::test::near_misses
