// The rewrites that fuse several ops into one.

#include "near_misses.h"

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

}  // namespace
}  // namespace hexcast::test::near_misses
