// The search ranks layers by their estimated effects, which come from gradients.

#include "hexcast/analysis/sensitivity.h"

#include "emulate.h"
#include "hexcast/ir/gradients.h"
#include "near_misses.h"

namespace hexcast::test::near_misses {
namespace {

double dot(const Tensor& a, const Tensor& b) {
  return std::inner_product(a.values<float>().begin(), a.values<float>().end(), b.values<float>().begin(), 0.0);
}

/// Compares the gradient of the last node's operand `x` with a central difference along a random direction.
void expect_right_gradient(const std::string& name, const std::function<Vars(Sketch&)>& build) {
  SCOPED_TRACE(name);
  Sketch s;
  const Var y = build(s).at(0);
  const Vars operands = y.operands();
  const size_t index = std::ranges::find(operands, s.x.id(), &Var::id) - operands.begin();
  ASSERT_LT(index, operands.size());
  const Tensor upstream = s.random.tensor(y.shape());
  const Op op = s.builder.finish({y}).nodes.back().op;
  const Var gradient = gradient_of_input(op, operands, y, s.builder.constant(upstream), index).value();
  const Graph graph = s.builder.finish({y, gradient});

  // All values lie further than the step from each other and from the kinks.
  constexpr float kStep = 1.0F / 2048;
  const Tensor direction = s.random.tensor(s.x.shape());
  const Ints order = s.random.order(element_count(s.x.shape()));
  const auto run_at = [&](float step) {
    std::vector<float> x(order.size());
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = (static_cast<float>(order[i]) - 255.5F) / 128 + step * direction.values<float>()[i];
    return run_reference(graph, {Tensor::of(s.x.shape(), x)});
  };
  const Tensor found = run_at(0)[1];
  const double slope = (dot(run_at(kStep)[0], upstream) - dot(run_at(-kStep)[0], upstream)) / (2 * kStep);
  EXPECT_NEAR(dot(found, direction), slope, 0.01 * std::sqrt(dot(found, found)));
}

Var convolved(Sketch& s, const Conv& op, const Shape& weights) { return s.builder.add(op, {s.x, s.weights(weights)}); }
Var pooled(Sketch& s, Pool::Kind kind) {
  return s.builder.add(Pool{.kind = kind, .kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}, .count_padding = true},
                       {s.x});
}

TEST(Gradients, AgreeWithFiniteDifferences) {
  const std::map<std::string, std::function<Vars(Sketch&)>> cases = {
      {"gelu", GRAPH(apply(kGelu, x))},
      {"exp", GRAPH(apply(kExp, x))},
      {"abs", GRAPH(apply(kAbs, x))},
      {"clamp", GRAPH(clamp(x, -0.5, 1))},
      {"mul", GRAPH(x * s.weights({8}))},
      {"subtrahend", GRAPH(s.weights({8}) - x)},
      {"max", GRAPH(apply(kMax, x, 0.25))},
      {"transpose", GRAPH(transpose(x, {2, 0, 3, 1}))},
      {"slice", GRAPH(narrow(x, 2, 1, 5))},
      {"slice with a step", GRAPH(narrow(x, 3, 1, 3, 2))},
      {"reflecting pad", GRAPH(pad(x, {{0, 0, 2, 1}, {0, 0, 1, 3}, Pad::Mode::Reflect}))},
      {"gather with repeats", GRAPH(gather(x, 1, indices_of(s.builder, {3, 0, 3})))},
      {"cat", GRAPH(concat({s.weights({2, 3, 8, 8}), x}, 1))},
      {"mean", GRAPH(mean(x, {2, 3}))},
      {"amax", GRAPH(reduce(Kind::Max, x, {3}))},
      {"softmax", GRAPH(softmax(x))},
      {"log softmax", GRAPH(softmax(x, true))},
      {"layer norm", GRAPH(s.layer_norm(x))},
      {"linear", GRAPH(s.dense(x, 5))},
      {"right operand of a matmul", GRAPH(matmul(s.weights({2, 4, 3, 8}), x))},
      {"conv", GRAPH(s.conv(x))},
      {"strided conv", GRAPH(convolved(s, {{2, 3}, {1, 0}, {1, 1}}, {6, 4, 3, 2}))},
      {"strided, dilated depthwise conv", GRAPH(convolved(s, {{2, 2}, {2, 3}, {2, 1}, 4}, {8, 1, 3, 3}))},
      {"transposed conv", GRAPH(convolved(s, {{2, 2}, {1, 1}, {1, 1}, 1, true, {1, 0}}, {4, 3, 3, 3}))},
      {"max pool", GRAPH(pooled(s, Pool::Kind::Max))},
      {"average pool", GRAPH(pooled(s, Pool::Kind::Average))},
      {"bilinear resize", GRAPH(s.builder.add(Resize{Resize::Mode::Linear, {13, 5}}, {x}))},
  };
  for (const auto& [name, build] : cases) expect_right_gradient(name, build);
}

TEST(Sensitivity, EstimatesAgreeWithTheProbe) {
  Sketch s;
  const Var hidden = s.layer_norm(s.conv(relu(s.conv(s.x))));
  const Graph graph =
      passes::legalize(passes::simplify(s.builder.finish({s.dense(apply(kGelu, s.dense(hidden, 32)))})));
  const Tensors sample = {s.random.tensor(s.x.shape())};
  const Graph rounded = passes::legalize(passes::simplify(quantized(graph, sample, {quant::find_scheme("8a8w")})));

  const auto depth = analysis::Depth::SeparateEffects;
  const std::vector<analysis::Layer> probed = analysis::probe_layers(graph, rounded, {sample}, depth);
  // Each copy of the sample gets other random signs.
  const std::vector<analysis::Layer> estimated =
      analysis::estimate_effects(graph, rounded, std::vector(16, sample), depth).value();
  ASSERT_EQ(estimated.size(), probed.size());
  for (size_t i = 0; i < probed.size(); ++i) {
    SCOPED_TRACE(probed[i].tensor);
    EXPECT_NEAR(estimated[i].activation_effect.value_or(0), probed[i].activation_effect.value_or(0), 2);
    EXPECT_NEAR(estimated[i].weight_effect.value_or(0), probed[i].weight_effect.value_or(0), 3);
  }
}

TEST(Sensitivity, GivesNoEstimateThroughARoundingStep) {
  Sketch s;
  const Graph graph = passes::legalize(passes::simplify(s.builder.finish({s.dense(apply(kFloor, s.dense(s.x)))})));
  const Tensors sample = {s.random.tensor(s.x.shape())};
  const Graph rounded = passes::legalize(passes::simplify(quantized(graph, sample, {quant::find_scheme("8a8w")})));
  EXPECT_FALSE(analysis::estimate_effects(graph, rounded, {sample}, analysis::Depth::ActivationEffects));
}

}  // namespace
}  // namespace hexcast::test::near_misses
