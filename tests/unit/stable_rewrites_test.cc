// The rewrites that keep a graph right on the NPU, with their near misses.

#include "hexcast/compiler/round_trips.h"
#include "hexcast/compiler/stable_forms.h"
#include "near_misses.h"

namespace hexcast::test::near_misses {
namespace {

Var log_of(Var y) { return apply(kLog, y); }
Var at_least(Var y, double least) { return clamp(y, least, kInfinity); }
Var square(Var y) { return y * y; }
Var small(Var y) { return clamp(y, -20, 20); }

TEST(NearMisses, LogsOfProbabilities) {
  check(passes::stabilize_logs, drops("softmax"),
        {
            {Fires, "a softmax", GRAPH(log_of(softmax(small(x))))},
            {Fires, "with an epsilon", GRAPH(log_of(softmax(x) + 1e-8))},
            {Fires, "with bounds", GRAPH(log_of(clamp(softmax(x), 1e-4, 0.5)))},
            {Stays, "one minus a softmax", GRAPH(log_of(1.5 - softmax(x)))},
            {Stays, "a negative epsilon", GRAPH(log_of(softmax(x) + -1e-3)), Nans::Expected},
            {Stays, "an epsilon for each channel", GRAPH(log_of(softmax(x) + s.constant({8})))},
            {Stays, "an encoded softmax", GRAPH(log_of(encoded(softmax(x), 0.5) + 1e-3))},
            {Stays, "a softmax on another unit", GRAPH(log_of(s.then_on(Unit::Cpu, softmax(x))))},
        });
  check(passes::stabilize_logs, drops("sigmoid"),
        {
            {Fires, "a sigmoid", GRAPH(log_of(apply(kSigmoid, small(x))))},
            {Stays, "a scaled sigmoid", GRAPH(log_of(apply(kSigmoid, small(x)) * 2))},
        });
}

TEST(NearMisses, TinyFloorsUnderLogs) {
  check(passes::stabilize_logs, adds("clamp"),
        {
            {Fires, "a floor", GRAPH(log_of(at_least(x, 1e-10)))},
            {Fires, "a maximum", GRAPH(log_of(apply(kMax, scalar_like(x, 1e-10), x)))},
            {Fires, "an epsilon", GRAPH(log_of(x * x + 1e-12))},
            {Stays, "a floor that fp16 holds", GRAPH(log_of(at_least(x, 1e-3)))},
            {Stays, "a minimum", GRAPH(log_of(apply(kMin, x * x, 1e-10)))},
            {Stays, "a subtracted epsilon", GRAPH(log_of(x * x - 1e-12)), Nans::Expected},
            {Stays, "a log that is bounded already", GRAPH(at_least(log_of(at_least(x, 1e-10)), -20))},
        });
}

TEST(NearMisses, SlicesOfCats) {
  check(passes::bypass_cats, drops("concat"),
        {
            {Fires, "one input", GRAPH(narrow(concat({x, relu(x)}, 1), 1, 4, 4))},
            {Fires, "a part of one", GRAPH(narrow(concat({x, relu(x)}, 1), 1, 5, 2))},
            {Fires, "after a transpose", GRAPH(narrow(swap_axes(concat({x, relu(x)}, 1), 1, 3), 3, 0, 4))},
            {Fires, "of levels that are joined too",
             WITH(concat({x, relu(x)}, 1), narrow(concat({y, concat({-x, x * x}, 1)}, 3), 1, 4, 4))},
            {Stays, "across two inputs", GRAPH(narrow(concat({x, relu(x)}, 1), 1, 3, 2))},
            {Stays, "another axis", GRAPH(narrow(concat({x, relu(x)}, 1), 2, 0, 4))},
            {Stays, "a step", GRAPH(narrow(concat({x, relu(x)}, 1), 1, 0, 3, 2))},
            {Stays, "after a reshape that mixes the axis",
             GRAPH(narrow(reshape(concat({x, relu(x)}, 1), {4, -1}), 1, 0, 4))},
            {Stays, "an encoded cat", GRAPH(narrow(encoded(concat({x, relu(x)}, 1), 0.5), 1, 4, 4))},
        });
}

Var index_of(Var y) { return y.builder().add(ArgReduce{true, 3}, {y}); }
Var as_float(Var y) { return cast(y, DType::F32); }

bool computes_more_in_integers(const Graph& before, const Graph& after) {
  const auto count = [](const Graph& graph) {
    return std::ranges::count_if(graph.nodes, [&](const Node& node) {
      return node.as<Cast>() == nullptr && graph.type(node.inputs.back()).dtype == DType::I32;
    });
  };
  return count(after) > count(before);
}

TEST(NearMisses, WholeNumbersInFloats) {
  check(passes::keep_integers, computes_more_in_integers,
        {
            {Fires, "an index and an offset", GRAPH(cast(as_float(index_of(x)) * 5000 + 1, DType::I64))},
            {Fires, "a returned count", GRAPH(sum(as_float(apply(kGreater, x, 0))))},
            {Fires, "a floor of a quotient", GRAPH(apply(kFloor, over(as_float(index_of(x)) - 4, 3)))},
            {Fires, "a comparison", GRAPH(apply(kLess, as_float(index_of(x)), 3))},
            {Stays, "a fraction", GRAPH(cast(as_float(index_of(x)) * 0.5, DType::I64))},
            {Stays, "a quotient that is not rounded", GRAPH(over(as_float(index_of(x)), 3))},
            {Stays, "a ceiling of a quotient", GRAPH(apply(kCeil, over(as_float(index_of(x)), 3)))},
            {Stays, "a number over an index", GRAPH(apply(kFloor, 7 / (as_float(index_of(x)) + 1)))},
            {Stays, "a comparison with a fraction", GRAPH(apply(kLess, as_float(index_of(x)), 2.5))},
            {Stays, "a clamp to a fraction", GRAPH(clamp(as_float(index_of(x)), 0.5, 4))},
            {Stays, "a product beyond int32", GRAPH(as_float(index_of(x)) * 1e9)},
            {Stays, "a mean", GRAPH(mean(as_float(apply(kGreater, x, 0))))},
            {Stays, "floats beside them", GRAPH(as_float(index_of(x)) + x)},
            {Stays, "an encoded sum", GRAPH(encoded(as_float(index_of(x)) + 1, 4))},
        });
}

Var masked(Var scores, Var keeps, double filler) { return where(keeps, scores, scalar_like(scores, filler)); }

/// A softmax beside a test of its scores.
Vars tested(Var scores, const BinaryFunction& test, double number, bool of_rows = false) {
  return {softmax(clamp(scores, -1e30, kInfinity)),
          apply(test, of_rows ? reduce(Kind::Max, scores, {-1}) : scores, number)};
}

bool compares_fewer_floats(const Graph& before, const Graph& after) {
  const auto count = [](const Graph& graph) {
    return std::ranges::count_if(graph.nodes,
                                 [&](const Node& node) {
                                   return graph.type(node.outputs[0]).dtype == DType::Bool &&
                                          graph.type(node.inputs[0]).shape == Shape{2, 4, 8, 8} &&
                                          graph.type(node.inputs[0]).dtype == DType::F32;
                                 }) +
           count_of_op(graph, "amax");
  };
  return count(after) < count(before);
}

TEST(NearMisses, TestsOfMaskedScores) {
  const auto scores = [](Sketch& s, double filler) {
    return masked(s.dense(s.x), s.input({1, 1, 8, 8}, DType::Bool), filler);
  };
  check(
      passes::test_masks_directly, compares_fewer_floats,
      {
          {Fires, "filled scores", [&](Sketch& s) { return tested(scores(s, -kInfinity), kEqual, -kInfinity); }},
          {Fires, "their maximum",
           [&](Sketch& s) { return tested(scores(s, -kInfinity), kGreater, -kInfinity, true); }},
          {Fires, "a finite mask", [&](Sketch& s) { return tested(scores(s, -1e9), kEqual, -kInfinity); }},
          {Fires, "two masks",
           [&](Sketch& s) { return tested(scores(s, -kInfinity) * 2 + scores(s, -kInfinity), kNotEqual, -kInfinity); }},
          {Stays, "a test for the finite mask", [&](Sketch& s) { return tested(scores(s, -1e9), kEqual, -1e9); }},
          {Stays, "another comparison",
           [&](Sketch& s) { return tested(scores(s, -kInfinity), kGreaterEqual, -kInfinity); }},
          {Stays, "a log, which makes its own infinities",
           [](Sketch& s) { return tested(log_of(relu(s.x)), kEqual, -kInfinity); }},
          {Stays, "no softmax", [&](Sketch& s) { return Vars{apply(kEqual, scores(s, -kInfinity), -kInfinity)}; }},
      });
}

Graph stable_sums(const Graph& graph) { return compiler::with_stable_sums(graph, {}, {}).value_or(graph); }

TEST(NearMisses, SumsOfSquares) {
  check(stable_sums, adds("abs"),
        {
            {Fires, "a norm", GRAPH(root(sum(x * x)))},
            {Fires, "a deviation with an epsilon", GRAPH(inverse_root(mean(x * x) * 1.25 + 1e-5))},
            {Fires, "a bounded norm", GRAPH(root(at_least(sum(x * x), 1e-6)))},
            // The scaling stops at the smallest fp16 number, so these parts are larger.
            {Fires, "a magnitude", WITH(x * 1024, root(y * y + square(relu(y))))},
            {Fires, "a log of a power spectrum", GRAPH(log_of(sum(x * x) + 1e-9))},
            {Fires, "a compressed one", GRAPH(apply(kPow, sum(x * x) + 1e-9, -0.35))},
            {Stays, "the sum as an exponent", GRAPH(apply(kPow, scalar_like(x, 0.5), sum(x * x)))},
            {Fires, "a variance", GRAPH(mean(x * x, {1, 3}))},
            {Stays, "a product that is no square", GRAPH(root(sum(x * relu(x))))},
            {Stays, "a difference of squares", WITH(relu(x), root(x * x - y * y))},
            {Stays, "a negative factor", GRAPH(root(sum(x * x) * -1 + 1e12))},
            {Stays, "a number over the sum", GRAPH(root(2 / (sum(x * x) + 1)))},
            {Stays, "the largest square", GRAPH(root(reduce(Kind::Max, x * x, {-1})))},
            {Stays, "encoded squares", GRAPH(root(sum(encoded(x * x, 2))))},
        });
}

TEST(NearMisses, CumulativeSums) {
  check(stable_sums, drops("cumsum"),
        {
            {Fires, "an inner axis", GRAPH(s.builder.add(CumSum{1}, {x}))},
            {Fires, "several blocks", GRAPH(s.builder.add(CumSum{1}, {s.input({2, 700})}))},
            {Stays, "integers", GRAPH(s.builder.add(CumSum{2}, {index_of(x)}))},
        });
}

TEST(NearMisses, QuantizeThenDequantize) {
  const auto rounded = [](Var y) { return requantize(y, Encoding{kUnsigned8, {0.125F}, {16}}); };
  check(
      [](const Graph& graph) { return compiler::without_round_trips(graph, false); }, drops("requantize"),
      {
          {Fires, "at once", [&](Sketch& s) { return Vars{requantize(rounded(s.x), std::nullopt)}; }},
          {Fires, "across a transpose",
           [&](Sketch& s) { return Vars{requantize(swap_axes(rounded(s.x), 1, 2), std::nullopt)}; }},
          {Stays, "across an op", [&](Sketch& s) { return Vars{requantize(encoded(-rounded(s.x), 1), std::nullopt)}; }},
          {Stays, "into another encoding",
           [&](Sketch& s) { return Vars{requantize(rounded(s.x), fit_range({0, 1}, kUnsigned16))}; }},
      });
}

Var convolved(Sketch& s, const Shape& size, int64_t kernel, int64_t padding) {
  return s.builder.add(Conv{{1, 1}, {0, padding}, {1, 1}},
                       {s.input(joined({1, 4}, size)), s.weights({4, 4, 1, kernel})});
}

TEST(NearMisses, UnsafePaddings) {
  check([](const Graph& graph) { return passes::regularize_windows(graph); }, adds("pad"),
        {
            {Fires, "over an eighth of a row", GRAPH(convolved(s, {1, 16}, 7, 3))},
            {Fires, "beyond the kernel", GRAPH(convolved(s, {5, 9}, 1, 2))},
            {Stays, "an eighth", GRAPH(convolved(s, {1, 16}, 5, 2))},
            {Stays, "no multiple of 8", GRAPH(convolved(s, {1, 12}, 7, 3))},
            {Stays, "two rows", GRAPH(convolved(s, {2, 16}, 7, 3))},
        });
}

TEST(NearMisses, MissingOps) {
  check([](const Graph& graph) { return passes::replace_missing_ops(graph); }, changes,
        {
            {Fires, "a bias at run time", GRAPH(linear(x, s.weights({8, 8}), s.input({8})))},
            {Fires, "a pad with a number", GRAPH(pad(x, {{0, 0, 1, 0}, {0, 0, 0, 2}, Pad::Mode::Constant, 3}))},
            {Fires, "edge padding", GRAPH(pad(x, {{0, 0, 1, 0}, {0, 0, 0, 2}, Pad::Mode::Edge}))},
            {Fires, "a deep matmul", GRAPH(matmul(s.input({1, 33000}), s.input({33000, 1})))},
            {Stays, "a constant bias", GRAPH(s.dense(x))},
            {Stays, "a pad with zeros", GRAPH(pad(x, {{0, 0, 1, 0}, {0, 0, 0, 2}}))},
            {Stays, "a matmul that fits", GRAPH(matmul(s.input({1, 32768}), s.input({32768, 1})))},
        });
}

TEST(NearMisses, QuantizesAfterOps) {
  const auto rounded = [](Var y) { return requantize(y, fit_range({-2, 2}, kUnsigned16)); };
  const auto encodes_more = [](const Graph& before, const Graph& after) {
    const auto count = [](const Graph& graph) {
      return std::ranges::count_if(graph.values, [](const Value& value) { return value.type.encoding.has_value(); });
    };
    return count(after) > count(before);
  };
  check(passes::absorb_quantization, encodes_more,
        {
            {Fires, "directly", [&](Sketch& s) { return Vars{rounded(apply(kTanh, rounded(s.x)))}; }},
            {Fires, "across a ReLU", [&](Sketch& s) { return Vars{rounded(relu(-rounded(s.x)))}; }},
            {Stays, "an op on floats", [&](Sketch& s) { return Vars{rounded(rounded(s.x) * s.x)}; }},
            {Stays, "a result with a second user",
             [&](Sketch& s) {
               const Var y = rounded(s.x) * 8;
               return Vars{rounded(y), y};
             }},
        });
}

}  // namespace
}  // namespace hexcast::test::near_misses
