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

}  // namespace
}  // namespace hexcast::test::near_misses
