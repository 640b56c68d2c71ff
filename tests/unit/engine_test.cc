// The fast kernels at sizes where blocking, packing and threads come into play, against the reference evaluation.

#include "hexcast/engine/engine.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/ir/reference.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/weights.h"
#include "random_graphs.h"
#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;

void expect_agreement(const Graph& graph, const Tensors& sample, engine::Weights weights = engine::Weights::Packed) {
  const Tensors expected = run_reference(graph, sample);
  for (const kernels::InstructionSet set : kernels::supported_instruction_sets()) {
    kernels::use_instruction_set(set);
    for (const int threads : {1, 3}) {
      const ContextScope scope({.threads = threads});
      engine::Engine engine(passes::lay_out(graph), {}, engine::Engine::Halves::Exact, weights);
      // A second run meets the buffers that the first has used.
      engine.run(sample);
      EXPECT_GT(sqnr_db(expected, engine.run(sample)), 100) << name_of(set) << " on " << threads << " threads";
    }
  }
}

/// How many of the watched values came with their extremes, which must be right.
size_t check_extremes(const Graph& graph, const Tensors& sample, const std::set<std::string>& watched) {
  engine::Engine engine(passes::lay_out(graph), watched);
  size_t count = 0;
  engine.run(sample, [&](const std::string& name, const Tensor& value) {
    if (!engine.extremes()) return;
    ++count;
    const kernels::Extremes expected = kernels::find_extremes(value.values<float>(), INFINITY);
    EXPECT_EQ(std::pair(engine.extremes()->min, engine.extremes()->max), std::pair(expected.min, expected.max)) << name;
  });
  return count;
}

struct Layer {
  std::string name;
  Shape image;
  Shape weights;
  Conv op;
};

class Convolutions : public testing::TestWithParam<Layer> {};

TEST_P(Convolutions, AgreeWithTheReference) {
  const Layer& layer = GetParam();
  Random random(1);
  Builder builder;
  const int64_t channels = layer.op.transposed ? layer.weights[1] * layer.op.groups : layer.weights[0];
  const Var y = builder.add(
      layer.op, {builder.input("x", {DType::F32, layer.image}), builder.constant(random.tensor(layer.weights)),
                 builder.constant(random.tensor({channels}))});
  const Var skipped = builder.input("skipped", {DType::F32, y.shape()});
  expect_agreement(builder.finish({clamp(y + skipped, 0, 6)}), {random.tensor(layer.image), random.tensor(y.shape())});
}

TEST_P(Convolutions, AgreeWithTheReferenceInIntegers) {
  const Layer& layer = GetParam();
  Random random(1);
  const Tensor weights = random.tensor(layer.weights);
  const int64_t axis = layer.op.transposed ? 1 : 0;
  const Grid signed_8 = {DType::I8, -128, 127};
  for (const Encoding& input : {fit_range({-0.5, 2}, kUnsigned8), fit_range({-1, 1}, signed_8),
                                fit_range({0, 3}, kUnsigned16), fit_range({-2, 0.1}, kUnsigned16)}) {
    SCOPED_TRACE(to_string(input));
    Builder builder;
    const Var y =
        builder.add(layer.op, {requantize(builder.input("x", {DType::F32, layer.image}), input),
                               builder.constant(weights, quant::encode_weights(weights, axis, kSigned8), "weights")});
    expect_agreement(builder.finish({clamp(y + 0.5, -6, 6)}), {random.tensor(layer.image)});
  }
}

TEST_P(Convolutions, ShowTheirWholeResultToAnObserver) {
  const Layer& layer = GetParam();
  Random random(1);
  Builder builder;
  const Var y = builder.add(
      layer.op, {builder.input("x", {DType::F32, layer.image}), builder.constant(random.tensor(layer.weights))});
  builder.set_name(y, "y");
  const Graph graph = builder.finish({y * 2});
  const ContextScope three_threads({.threads = 3});
  // Each sample has its extremes elsewhere.
  for (int sample = 0; sample < 12; ++sample) EXPECT_EQ(check_extremes(graph, {random.tensor(layer.image)}, {"y"}), 1);
}

INSTANTIATE_TEST_SUITE_P(
    Engine, Convolutions,
    testing::Values(Layer{"stem", {1, 3, 61, 57}, {33, 3, 7, 7}, {{2, 2}, {3, 3}, {1, 1}}},
                    Layer{"winograd", {2, 64, 19, 22}, {70, 64, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
                    Layer{"pointwise", {1, 530, 9, 13}, {130, 530, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}},
                    Layer{"depthwise", {2, 75, 23, 31}, {75, 1, 5, 5}, {{2, 1}, {2, 4}, {1, 2}, 75}},
                    Layer{"depthwise_volume", {2, 9, 4, 5, 17}, {9, 1, 2, 3, 3}, {{1, 2, 2}, {1, 1, 1}, {2, 1, 1}, 9}},
                    Layer{"depthwise_in_padding", {1, 16, 2, 1}, {16, 1, 3, 3}, {{1, 1}, {4, 4}, {1, 1}, 16}},
                    Layer{"grouped", {1, 96, 14, 15}, {60, 32, 3, 3}, {{1, 1}, {1, 0}, {1, 1}, 3}},
                    Layer{"transposed", {1, 40, 13, 11}, {40, 35, 4, 3}, {{2, 3}, {1, 0}, {1, 1}, 1, true, {1, 2}}}),
    [](const auto& info) { return info.param.name; });

TEST(Engine, MatrixProductsAgreeAtEveryRemainder) {
  Random random(1);
  for (const int64_t rows : {1, 5, 7, 130}) {
    for (const int64_t columns : {1, 15, 17, 64, 97}) {
      SCOPED_TRACE(format("{} x {}", rows, columns));
      Builder builder;
      const Var x = builder.input("x", {DType::F32, {rows, 601}});
      const Var y = linear(x, builder.constant(random.tensor({columns, 601})), std::nullopt);
      expect_agreement(builder.finish({y, matmul(swap_axes(x, 0, 1), y)}), {random.tensor(x.shape())});
    }
  }
}

TEST(Engine, WeightsInPlaceAgreeAtEveryRemainder) {
  Random random(1);
  for (const int64_t rows : {1, 2, 33}) {
    for (const Shape& shape : {Shape{1, 3}, Shape{49, 64}, Shape{150, 601}}) {
      SCOPED_TRACE(format("{} rows, weights {}", rows, to_string(shape)));
      Builder builder;
      const Tensor weights = random.tensor(shape);
      const Var x = builder.input("x", {DType::F32, {rows, shape[1]}});
      const Var bias = builder.constant(random.tensor({shape[0]}));
      const Var integers = builder.constant(weights, quant::encode_weights(weights, 0, kSigned8), "integers");
      const Graph graph =
          builder.finish({linear(x, builder.constant(weights), bias), linear(x, integers, std::nullopt)});
      expect_agreement(graph, {random.tensor(x.shape())}, engine::Weights::InPlace);
    }
  }
}

TEST(Engine, IntegerSumsStayExactBesideTheZeroPointAndBeyond32Bits) {
  constexpr int64_t kDepth = 5001;
  const Encoding whole_numbers = {kUnsigned16, {1}, {0}};
  Tensor rows = Tensor::full(DType::F32, {3, kDepth}, 0);
  rows.mutable_values<float>()[kDepth + 7] = 1;
  std::ranges::fill(rows.mutable_values<float>().last(kDepth), 65535);
  Builder builder;
  const Var weights = builder.constant(Tensor::full(DType::F32, {70, kDepth}, -128),
                                       Encoding{{DType::I8, -128, 127}, {1}, {0}}, "weights");
  const Graph graph = builder.finish(
      {linear(requantize(builder.input("x", {DType::F32, rows.shape()}), whole_numbers), weights, std::nullopt)});
  for (const kernels::InstructionSet set : kernels::supported_instruction_sets()) {
    kernels::use_instruction_set(set);
    const std::vector<float> sums = engine::Engine(graph).run({rows})[0].to_vector<float>();
    EXPECT_THAT(std::span(sums).first(70), testing::Each(0.0F)) << name_of(set);
    EXPECT_THAT(std::span(sums).subspan(70, 70), testing::Each(-128.0F)) << name_of(set);
    EXPECT_THAT(std::span(sums).last(70), testing::Each(testing::FloatNear(-128.0F * 65535 * kDepth, 5e6F)))
        << name_of(set);
  }
}

/// Returns the SQNR of a linear layer with approximate weights, on each instruction set.
std::vector<double> approximate_sqnrs(const Tensor& x, const Tensor& weights, const Tensor& gains) {
  Builder builder;
  const Var y = linear(builder.input("x", {DType::F32, x.shape()}), builder.constant(weights), std::nullopt);
  const Graph graph = builder.finish({y * builder.constant(gains)});
  const Tensors expected = run_reference(graph, {x});
  std::vector<double> sqnrs;
  for (const kernels::InstructionSet set : kernels::supported_instruction_sets()) {
    kernels::use_instruction_set(set);
    engine::Engine engine(graph, {}, engine::Engine::Halves::Exact, engine::Weights::Approximate);
    sqnrs.push_back(sqnr_db(expected, engine.run({x})));
  }
  return sqnrs;
}

TEST(Engine, ApproximateWeightsAreCloseAtAnyScaleOfARow) {
  Random random(1);
  Tensor x = random.tensor({101, 601});
  Tensor gains(DType::F32, {101, 1});
  for (int64_t row = 0; row < 101; ++row) {
    const float size = row == 0 ? 0 : std::exp2(static_cast<float>(row - 50) / 2);
    for (float& value : x.mutable_values<float>().subspan(row * 601, 601)) value *= size;
    gains.mutable_values<float>()[row] = row == 0 ? 1 : 1 / size;
  }
  EXPECT_THAT(approximate_sqnrs(x, random.tensor({99, 601}), gains), testing::Each(testing::Gt(65)));
}

TEST(Engine, ApproximateWeightsGiveWayToFloatsWhereSmallOutputsWouldSuffer) {
  // As with the mel bands of a spectrum, some outputs read only the inputs that are 100 dB below the others.
  constexpr int64_t kSize = 256;
  Random random(1);
  Tensor x = random.tensor({100, kSize});
  Tensor weights = Tensor::full(DType::F32, {kSize, kSize}, 0);
  Tensor gains(DType::F32, {kSize});
  for (int64_t i = 0; i < kSize; ++i) {
    const float size = i < 200 ? 1 : 1e-5F;
    for (int64_t row = 0; row < 100; ++row) x.mutable_values<float>()[row * kSize + i] *= size;
    weights.mutable_values<float>()[i * kSize + i] = 1;
    gains.mutable_values<float>()[i] = 1 / size;
  }
  EXPECT_THAT(approximate_sqnrs(x, weights, gains), testing::Each(testing::Gt(100)));
}

TEST(Engine, QuantizedInputsTakeTheIntegerKernel) {
  Random random(1);
  for (const Grid& grid : {kUnsigned8, kUnsigned16}) {
    Builder builder;
    const Tensor weights = random.tensor({50, 601});
    const Var x = requantize(builder.input("x", {DType::F32, {2, 3, 601}}), fit_range({-0.2, 0.9}, grid));
    const Var integers = builder.constant(weights, quant::encode_weights(weights, 0, kSigned4), "integers");
    const Graph graph = builder.finish({linear(x, integers, builder.constant(random.tensor({50})))});
    expect_agreement(graph, {random.tensor(x.shape())}, engine::Weights::InPlace);
  }
}

/// Random values, but zeros in the columns of each [begin, end).
Tensor with_zero_columns(Random& random, const Shape& shape, const std::vector<Ints>& bands) {
  Tensor tensor = random.tensor(shape);
  const std::span<float> values = tensor.mutable_values<float>();
  for (int64_t row = 0; row < tensor.size(); row += shape.back()) {
    for (const Ints& band : bands) std::ranges::fill(values.subspan(row + band[0], band[1] - band[0]), 0);
  }
  return tensor;
}

TEST(Engine, QuantizedProductsAgreeWhereverTheirZerosLie) {
  Random random(1);
  Builder builder;
  const Encoding encoding = fit_range({-1, 1}, kUnsigned8);
  const Var a = builder.input("a", {DType::F32, {1, 3, 13, 170}, encoding});
  const Var b = builder.input("b", {DType::F32, {1, 3, 170, 170}, encoding});
  const Graph graph = builder.finish({matmul(a, b)});
  engine::Engine engine(graph);
  const std::vector<std::vector<Ints>> layouts = {{}, {{0, 170}}, {{0, 64}}, {{20, 70}, {96, 128}}, {{100, 170}}};
  for (const std::vector<Ints>& in_a : layouts) {
    for (const std::vector<Ints>& in_b : layouts) {
      const Tensors sample = {with_zero_columns(random, a.shape(), in_a), with_zero_columns(random, b.shape(), in_b)};
      const std::vector<float> expected = run_reference(graph, sample)[0].to_vector<float>();
      EXPECT_THAT(engine.run(sample)[0].to_vector<float>(), testing::Pointwise(testing::FloatNear(1e-4), expected));
    }
  }
}

struct AttentionCase {
  std::string name;
  int64_t queries;
  int64_t keys;
  int64_t key_heads;
  Shape mask;
};

class Attention : public testing::TestWithParam<AttentionCase> {};

TEST_P(Attention, IsOneStepUnlessItsScoresAreWatched) {
  const AttentionCase& sizes = GetParam();
  Random random(1);
  Builder builder;
  Tensors sample;
  const auto input = [&](const Shape& shape) {
    sample.push_back(random.tensor(shape));
    return builder.input(format("x{}", sample.size()), {DType::F32, shape});
  };
  const Var queries = swap_axes(input({2, sizes.queries, 3, 21}), 1, 2) * 0.7;
  Var scores = matmul(queries, transpose(input({2, sizes.keys, sizes.key_heads, 21}), {0, 2, 3, 1})) * 3;
  builder.set_name(scores, "scores");
  const Var values = swap_axes(input({2, sizes.keys, sizes.key_heads, 10}), 1, 2);
  if (!sizes.mask.empty()) scores = scores + input(sizes.mask);
  if (!sizes.mask.empty()) sample.back().mutable_values<float>()[1] = -std::numeric_limits<float>::infinity();
  const Graph graph = builder.finish({swap_axes(matmul(builder.add(Softmax{}, {scores}), values), 1, 2)});
  expect_agreement(graph, sample);

  const auto count_kernels = [&](const std::set<std::string>& watched) {
    return std::ranges::count_if(plan_steps(passes::lay_out(graph), watched, engine::Weights::Packed),
                                 [](const engine::Step& step) { return step.kernel != nullptr; });
  };
  // The transpose of one query is a mere reshape, and the factor before that stays a step.
  EXPECT_EQ(count_kernels({}), sizes.queries == 1 ? 2 : 1);
  EXPECT_GT(count_kernels({"scores"}), 3);
}

INSTANTIATE_TEST_SUITE_P(Engine, Attention,
                         testing::Values(AttentionCase{"plain", 77, 300, 3, {}},
                                         AttentionCase{"one_query", 1, 19, 3, {2, 3, 1, 19}},
                                         AttentionCase{"shared_keys", 40, 33, 1, {2, 1, 1, 33}},
                                         AttentionCase{"mask_rows", 41, 16, 3, {1, 3, 41, 16}}),
                         [](const auto& info) { return info.param.name; });

TEST(Engine, SkippingAnOutputLeavesTheOthersAndTheNextRunAsTheyAre) {
  Builder builder;
  const Var shared = builder.input("x", {DType::F32, {1}}) + 1;
  engine::Engine engine(builder.finish({shared * 2, -shared}));
  const Tensors some = engine.run_without(0, {Tensor::full(DType::F32, {1}, 2)});
  EXPECT_EQ(some[0].size(), 0);
  EXPECT_EQ(some[1].values<float>()[0], -3);
  EXPECT_EQ(engine.run({Tensor::full(DType::F32, {1}, 4)})[0].values<float>()[0], 10);
}

TEST(Engine, RandomGraphsAgree) {
  for (int seed = 0; seed < 200; ++seed) {
    const RandomGraph drawn = draw_graph(seed);
    const Tensors found = engine::Engine(passes::lay_out(drawn.graph)).run(drawn.sample);
    EXPECT_GT(sqnr_db(run_reference(drawn.graph, drawn.sample), found), 90) << to_string(drawn.graph);
  }
}

TEST(Engine, KernelsGatherTheRightExtremesInRandomGraphs) {
  size_t count = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const RandomGraph drawn = draw_graph(seed);
    std::set<std::string> watched;
    for (const Value& value : drawn.graph.values) watched.insert(value.name);
    count += check_extremes(drawn.graph, drawn.sample, watched);
  }
  EXPECT_GT(count, 200);
}

TEST(Engine, AnIndexOutOfRangeIsAnError) {
  Builder builder;
  const Var y = gather(full(builder, DType::F32, {4, 2}, 1), 0, builder.input("at", {DType::I64, {1}}));
  engine::Engine engine(builder.finish({y}));
  EXPECT_THAT([&] { engine.run({Tensor::of({1}, Ints{4})}); }, fails_with("out of range"));
}

}  // namespace
}  // namespace hexcast::test
