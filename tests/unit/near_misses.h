#pragma once

#include <functional>

#include "hexcast/ir/reference.h"
#include "hexcast/passes/passes.h"
#include "support.h"

// For each pattern of a rewrite: graphs that it must match, and their neighbours that it must leave alone. Both kinds
// must keep their values, on ordinary samples and on hard ones.

namespace hexcast::test::near_misses {

using namespace ir;
using Kind = Reduce::Kind;

/// Builds a row's graph. `x` is its first input.
struct Sketch {
  Builder builder;
  Random random{1};
  int inputs = 0;
  Var x = input({2, 4, 8, 8});

  Var input(const Shape& shape, DType dtype = DType::F32) {
    return builder.input(format("x{}", inputs++), {dtype, shape});
  }
  Var constant(const Shape& shape) { return builder.constant(random.tensor(shape, 0.5, 2)); }
  Var weights(const Shape& shape) { return builder.constant(random.tensor(shape)); }
  Var conv(Var y) { return builder.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {y, weights({4, 4, 3, 3}), weights({4})}); }
  Var dense(Var y, int64_t outputs = 8) { return linear(y, weights({outputs, y.size(-1)}), weights({outputs})); }
  Var layer_norm(Var y) { return builder.add(LayerNorm{1e-5}, {y, constant({y.size(-1)}), weights({y.size(-1)})}); }

  /// 8-bit weights with a scale for each index along an axis.
  Var per_channel(const Shape& shape, int64_t axis) {
    const Encoding encoding = {kSigned8, random.tensor({shape[axis]}, 0.008, 0.02).to_vector<float>(),
                               std::vector<int32_t>(shape[axis]), axis};
    return builder.constant(random.tensor(shape), encoding, "");
  }

  /// Puts the nodes that are added from now on on a unit, and passes `y` through.
  Var then_on(Unit unit, Var y) {
    builder.set_placement(unit);
    return y;
  }
};

/// Gives the value itself a 16-bit encoding, which clips it at ±limit.
inline Var encoded(Var y, double limit) {
  y.builder().set_encoding(y, fit_range({-limit, limit}, kUnsigned16));
  return y;
}

inline Var mean(Var y, const Ints& axes = {-1}) { return reduce(Kind::Mean, y, axes); }
inline Var sum(Var y) { return reduce(Kind::Sum, y, {-1}); }
inline Var root(Var y) { return apply(kSqrt, y); }
inline Var inverse_root(Var y) { return apply(kRsqrt, y); }
inline Var relu(Var y) { return clamp(y, 0, kInfinity); }
inline Var softmax(Var y, bool log = false) { return y.builder().add(Softmax{log}, {y}); }
/// A true division, where the operator would multiply.
inline Var over(Var y, double divisor) { return apply(kDiv, y, divisor); }

enum class Outcome : uint8_t { Fires, Stays };
using enum Outcome;

struct Row {
  Outcome outcome;
  std::string name;
  std::function<Vars(Sketch&)> build;
  Nans nans = Nans::Forbidden;
};

using Pass = std::function<Graph(const Graph&)>;
/// Tells from the graphs before and after whether a rewrite fired.
using Witness = std::function<bool(const Graph&, const Graph&)>;

inline int64_t count_of_op(const Graph& graph, const std::string& op) {
  return std::ranges::count(op_names(graph), op);
}

inline Witness adds(const std::string& op) {
  return [=](const Graph& before, const Graph& after) { return count_of_op(after, op) > count_of_op(before, op); };
}

inline Witness drops(const std::string& op) {
  return [=](const Graph& before, const Graph& after) { return count_of_op(after, op) < count_of_op(before, op); };
}

inline bool changes(const Graph& before, const Graph& after) { return to_string(before) != to_string(after); }

/// Ordinary values, tiny ones, large ones, ones with an offset, and zeros in the first half.
inline std::vector<Tensors> samples_for(const Graph& graph) {
  Random random(2);
  std::vector<Tensors> samples;
  const auto draw = [&](double scale, double offset, bool has_zeros) {
    Tensors& sample = samples.emplace_back();
    for (const Type& type : graph.types(graph.inputs)) {
      std::vector<double> values = random.tensor(type.shape).to_vector<double>();
      for (double& value : values) value = is_float(type.dtype) ? value * scale + offset : std::rint(value * 2);
      if (has_zeros) std::fill_n(values.begin(), values.size() / 2, 0);
      sample.push_back(Tensor::of(type.shape, values).to(type.dtype));
    }
  };
  for (const double scale : {1.0, 6.0, 1e-3, 1e-7, 3e4}) draw(scale, 0, false);
  draw(1, 30, false);
  draw(3, 0, true);
  return samples;
}

inline void check(const Pass& pass, const Witness& fired, const std::vector<Row>& rows, double floor_db = 90) {
  for (const Row& row : rows) {
    Sketch sketch;
    const Vars outputs = row.build(sketch);
    const Graph drawn = sketch.builder.finish(outputs);
    // Every other pass comes after this one.
    const Graph before = passes::fold_constants(drawn);
    const Graph after = pass(before);
    SCOPED_TRACE(format("{}\n{}becomes\n{}", row.name, to_string(before), to_string(after)));
    verify(after);
    EXPECT_EQ(fired(before, after), row.outcome == Fires);
    double worst = kInfinity;
    for (const Tensors& sample : samples_for(before)) {
      EXPECT_NO_THROW(
          worst = std::min(worst, sqnr_db(run_reference(drawn, sample), run_reference(after, sample), row.nans)));
    }
    EXPECT_GT(worst, floor_db);
  }
}

// A row's outputs, as expressions of the sketch `s` and its first input `x`.
#define GRAPH(...)                      \
  [](Sketch& s) -> Vars {               \
    [[maybe_unused]] const Var x = s.x; \
    return {__VA_ARGS__};               \
  }
// The same, with a name `y` for a value that the outputs use.
#define WITH(value, ...)                \
  [](Sketch& s) -> Vars {               \
    [[maybe_unused]] const Var x = s.x; \
    const Var y = (value);              \
    return {__VA_ARGS__};               \
  }

}  // namespace hexcast::test::near_misses
