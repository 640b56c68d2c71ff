// The rewrites that give a graph a cheaper form or layout.

#include "near_misses.h"

namespace hexcast::test::near_misses {
namespace {

TEST(NearMisses, HoistedSlices) {
  check(passes::hoist_slices, changes,
        {
            {Fires, "rows of a layer and a norm", GRAPH(narrow(s.layer_norm(s.dense(x)), 2, 3, 2))},
            {Fires, "an operand that broadcasts", GRAPH(narrow(x * s.input({2, 4, 1, 8}), 2, 3, 2))},
            {Fires, "an encoding on the way", GRAPH(narrow(-encoded(relu(x), 1), 2, 3, 2))},
            {Stays, "a quantization", GRAPH(narrow(requantize(x, fit_range({-1, 1}, kUnsigned16)), 2, 3, 2))},
            {Stays, "a cast", GRAPH(narrow(cast(x, DType::I32), 2, 3, 2))},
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

Var sequence_of(Sketch& s, int64_t rows) { return s.input({1, rows, 8}); }

TEST(NearMisses, TiledRows) {
  check([](const Graph& graph) { return passes::tile_rows(graph, passes::Tiled::All); }, changes,
        {
            {Fires, "rows that fill no whole line", WITH(sequence_of(s, 37), y + s.dense(relu(s.layer_norm(y))))},
            {Fires, "attention", WITH(sequence_of(s, 33), matmul(softmax(matmul(s.dense(y), swap_axes(y, 1, 2))), y))},
            {Fires, "a factor for each row", GRAPH(s.dense(sequence_of(s, 35)) * s.input({1, 35, 1}))},
            {Fires, "a mean of the rows after it", GRAPH(mean(s.dense(sequence_of(s, 35)), {1}))},
            {Fires, "columns that are cut and joined",
             WITH(s.dense(sequence_of(s, 34)), concat({narrow(y, 2, 5, 3), narrow(y, 2, 0, 2)}, 2))},
            {Fires, "the sequence first", WITH(s.input({36, 1, 8}), y + s.dense(y) * s.weights({8}))},
            {Stays, "a matrix for each row", GRAPH(matmul(s.input({40, 1, 8}), s.input({40, 8, 8})))},
            {Stays, "few rows", GRAPH(s.dense(sequence_of(s, 31)))},
            {Stays, "a batch", GRAPH(s.dense(s.input({2, 40, 8})))},
            {Stays, "only elementwise ops", GRAPH(-relu(sequence_of(s, 40)))},
            {Stays, "a layer on the CPU", GRAPH(s.dense(s.then_on(Unit::Cpu, sequence_of(s, 40))))},
        });
}

TEST(NearMisses, LongSequencesInOneLine) {
  check([](const Graph& graph) { return passes::tile_rows(graph, passes::Tiled::InOneLine); }, changes,
        {
            {Fires, "a part of a tile", GRAPH(relu(s.dense(sequence_of(s, 1025))))},
            {Stays, "whole tiles", GRAPH(s.dense(sequence_of(s, 1032)))},
            {Stays, "a shorter sequence", GRAPH(s.dense(sequence_of(s, 1001)))},
        });
}

/// A channels-last convolution with a square kernel, or with one row of taps for an image of one row.
Var convolved(Sketch& s, Var image, int64_t outputs, int64_t kernel, const Conv& sizes) {
  Conv op = sizes;
  op.channels_last = true;
  return s.builder.add(op, {image, s.weights({outputs, image.size(3), image.size(1) > 1 ? kernel : 1, kernel})});
}

Var conv1d(Sketch& s, int64_t length, int64_t kernel, int64_t stride, int64_t padding, int64_t dilation = 1) {
  const Var sound = encoded(-s.input({1, 1, length, 2}), 40);
  return convolved(s, sound, 200, kernel, {{1, stride}, {0, padding}, {1, dilation}});
}

TEST(NearMisses, ConvolutionsInLines) {
  check([](const Graph& graph) { return passes::tile_rows(graph, passes::Tiled::Convolutions); }, changes,
        {
            {Fires, "padding", GRAPH(relu(conv1d(s, 513, 3, 1, 1)))},
            {Fires, "a stride and a dilation", GRAPH(conv1d(s, 1100, 3, 2, 5, 20))},
            {Fires, "a stride beyond the kernel", GRAPH(conv1d(s, 1601, 2, 3, 0))},
            {Stays, "a short sequence", GRAPH(conv1d(s, 511, 3, 1, 1))},
            {Stays, "a linear layer", GRAPH(s.dense(sequence_of(s, 600)))},
        });
}

Var stem(Sketch& s, const Shape& image, int64_t kernel, const Conv& op, bool is_quantized = true) {
  const Var x = -s.input(image);
  return convolved(s, is_quantized ? encoded(x, 40) : x, 2, kernel, op);
}

TEST(NearMisses, FoldedStrides) {
  check(passes::fold_strides, changes,
        {
            {Fires, "an odd padding", GRAPH(stem(s, {1, 96, 98, 2}, 3, {{2, 2}, {1, 1}, {1, 1}}))},
            {Fires, "an even kernel and a batch", GRAPH(stem(s, {2, 96, 96, 1}, 4, {{2, 2}, {0, 2}, {1, 1}}))},
            {Fires, "a large float kernel", GRAPH(stem(s, {1, 96, 96, 1}, 7, {{2, 2}, {3, 3}, {1, 1}}, false))},
            {Fires, "a normalized image",
             GRAPH(convolved(s, (s.input({1, 96, 96, 2}) - s.weights({2})) * 0.5, 2, 7, {{2, 2}, {3, 3}, {1, 1}}))},
            {Stays, "a factor for each column",
             GRAPH(convolved(s, s.input({1, 96, 96, 1}) * s.weights({96, 1}), 2, 7, {{2, 2}, {3, 3}, {1, 1}}))},
            {Stays, "a kernel of 2", GRAPH(stem(s, {1, 96, 96, 1}, 2, {{2, 2}, {0, 0}, {1, 1}}))},
            {Stays, "an odd height", GRAPH(stem(s, {1, 97, 96, 1}, 3, {{2, 2}, {1, 1}, {1, 1}}))},
            {Stays, "an odd width", GRAPH(stem(s, {1, 96, 97, 1}, 3, {{2, 2}, {1, 1}, {1, 1}}))},
            {Stays, "a dilation", GRAPH(stem(s, {1, 96, 96, 1}, 3, {{2, 2}, {2, 2}, {2, 2}}))},
            {Stays, "many channels", GRAPH(stem(s, {1, 96, 96, 5}, 3, {{2, 2}, {1, 1}, {1, 1}}))},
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
  check([](const Graph& graph) { return passes::split_heads(graph, INT64_MAX); }, adds("concat"),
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

}  // namespace
}  // namespace hexcast::test::near_misses
