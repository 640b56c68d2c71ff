#include "emulate.h"
#include "hexcast/ir/reference.h"
#include "hexcast/quant/gptq.h"
#include "hexcast/quant/quantize.h"
#include "hexcast/quant/statistics.h"
#include "hexcast/quant/weights.h"
#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;

Range observed(quant::Observer observer, const std::vector<std::vector<float>>& samples) {
  quant::Statistics statistics(observer, 1e30F);
  for (const std::vector<float>& sample : samples) statistics.add_sample(sample);
  return statistics.range(kUnsigned8);
}

TEST(Encoding, HoldsZeroExactlyAndRoundsTiesToEven) {
  const Encoding encoding = fit_range({-10, 117.5}, kUnsigned8);
  EXPECT_EQ(encoding.scale(), 0.5F);
  const Tensor reals = Tensor::of({5}, std::vector<float>{0, 0.25F, 0.75F, -99, 999});
  EXPECT_THAT(quantize(reals, encoding).to_vector<int64_t>(), testing::ElementsAre(20, 20, 22, 0, 255));
}

TEST(Encoding, RoundingToFp16AgreesWithTheConversionUntilThatOverflows) {
  std::vector<float> values = {65519.996F, 65520, -1e30F};
  // The steps hit every tie between two halves, and the floats on either side of it.
  for (uint64_t bits = 0; bits < 0xFF800000; bits += 1U << 12U) {
    for (const uint64_t near : {bits, bits + 1, bits + 0xFFF})
      values.push_back(std::bit_cast<float>(static_cast<uint32_t>(near)));
  }
  const std::vector<float> rounded = round_to_fp16(Tensor::of({std::ssize(values)}, values)).to_vector<float>();
  size_t wrong_count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto converted = static_cast<float>(Half(values[i]));
    const float wanted = std::isfinite(converted) ? converted : values[i];
    wrong_count += std::bit_cast<uint32_t>(rounded[i]) != std::bit_cast<uint32_t>(wanted) ? 1 : 0;
  }
  EXPECT_EQ(wrong_count, 0);
}

TEST(Observers, MinMaxLeavesOutInfinities) {
  const Range range = observed(quant::Observer::MinMax, {{1, 2}, {-3, -std::numeric_limits<float>::infinity()}});
  EXPECT_EQ(std::pair(range.min, range.max), std::pair(-3.0, 2.0));
}

TEST(Observers, KnownExtremesBeyondTheLimitAreLookedForAgain) {
  quant::Statistics statistics(quant::Observer::MinMax, 100);
  statistics.add_sample(std::vector<float>{-1e9F, -2, 5}, kernels::Extremes{-1e9F, 5});
  EXPECT_EQ(std::pair(statistics.extremes().min, statistics.extremes().max), std::pair(-2.0, 5.0));
}

TEST(Observers, TheMovingAverageGivesTheNewestSampleOnePercent) {
  EXPECT_DOUBLE_EQ(observed(quant::Observer::MovingAverage, {{1}, {101}}).max, 2);
}

TEST(Observers, TheHistogramClipsARareOutlier) {
  std::vector<float> values = Random(1).tensor({2'000'000}).to_vector<float>();
  values[0] = 30;
  EXPECT_THAT(observed(quant::Observer::Histogram, {values}).max, testing::AllOf(testing::Gt(1), testing::Lt(15)));
}

TEST(Observers, TheSearchLeavesRoomForALouderSampleButNotForAHigherSpike) {
  const auto highest_with = [](size_t loud_count, bool is_for_search) {
    quant::Statistics statistics(quant::Observer::Histogram, 1e30F, is_for_search);
    Random random(1);
    for (int sample = 1; sample <= 16; ++sample) {
      std::vector<float> values = random.tensor({400'000}).to_vector<float>();
      // The peaks have an exponential tail, and the highest is 4.8.
      std::fill_n(values.begin(), loud_count, 2 + std::log(16.0F / static_cast<float>(sample)));
      statistics.add_sample(values);
    }
    return statistics.range(kUnsigned8).max;
  };
  EXPECT_LT(highest_with(100'000, false), 4.8);
  EXPECT_GT(highest_with(100'000, true), 8);
  EXPECT_LT(highest_with(1, true), 2.5);
}

TEST(Observers, AThinnedHistogramFindsTheSameRangeAndKeepsALateOutlier) {
  quant::Statistics full(quant::Observer::Histogram, 1e30F);
  quant::Statistics thinned(quant::Observer::Histogram, 1e30F, true);
  Random random(1);
  for (int sample = 0; sample < 40; ++sample) {
    std::vector<float> values = random.tensor({100'000}).to_vector<float>();
    if (sample == 37) std::fill_n(values.begin(), 20, 12.0F);
    full.add_sample(values);
    thinned.add_sample(values);
  }
  EXPECT_GT(full.range(kUnsigned8).max, 8);
  // The thinned one is the search's, which leaves some room above the outlier.
  EXPECT_NEAR(thinned.range(kUnsigned8).max, full.range(kUnsigned8).max + 1, 1);
  EXPECT_NEAR(thinned.range(kUnsigned8).min, full.range(kUnsigned8).min, 0.05);
}

TEST(Weights, EachChannelFillsItsGrid) {
  const Tensor weights = Tensor::of({2, 2}, std::vector<float>{100, -25, 0.004F, -0.01F});
  const Encoding encoding = quant::encode_weights(weights, 0, kSigned8);
  EXPECT_THAT(quantize(weights, encoding).to_vector<int64_t>(), testing::ElementsAre(127, -32, 51, -127));
}

TEST(Moments, AConvolutionsBlocksHoldTheProductsOfItsWindows) {
  // The 131 channels make two unequal blocks, and the one window covers the image and its padding.
  constexpr int64_t kChannels = 131;
  Random random(1);
  Builder builder;
  const Var x = builder.input("x", {DType::F32, {1, kChannels, 2, 2}});
  const Conv op = {.stride = {2, 2}, .padding = {1, 1}, .dilation = {1, 1}};
  const Graph graph = builder.finish({builder.add(op, {x, builder.constant(random.tensor({4, kChannels, 3, 3}))})});
  const Tensor image = random.tensor({1, kChannels, 2, 2});
  const quant::Samples samples = {1, [&](size_t) { return Tensors{image}; }};
  const quant::LayerMoments all = quant::MomentsMeter(graph, samples, quant::MomentsMeter::Effort::Quick).finish({});
  const quant::Moments& moments = all.at(graph.outputs[0])->front();

  const auto input_at = [&](int64_t i) {
    const int64_t row = i % 9 / 3 - 1;
    const int64_t column = i % 3 - 1;
    return row < 0 || column < 0 ? 0 : image.values<float>()[i / 9 * 4 + row * 2 + column];
  };
  ASSERT_EQ(moments.block_size, 66 * 9);
  for (int64_t i = 0; i < moments.size; ++i) {
    const int64_t first = i - i % moments.block_size;
    ASSERT_EQ(moments.mean(i), input_at(i));
    for (int64_t j = first; j <= i; ++j)
      ASSERT_NEAR(moments.mean_product(i, j, first), input_at(i) * input_at(j), 1e-5);
  }
}

TEST(Gptq, EachBlockCancelsItsOwnErrors) {
  // All inputs of a block are equal, so only the sum of its weights matters.
  const quant::Moments moments = {7, 4, 1000, std::vector<double>(7), std::vector<float>(28, 1000)};
  std::vector<float> weights = {0.25F, 0.25F, 0.25F, 0.25F, 1.65F, 1.65F, 1.65F};
  ASSERT_TRUE(quant::round_with_feedback(weights, std::vector<float>{1}, kSigned8, moments));
  EXPECT_THAT(std::span(weights).first(4), testing::UnorderedElementsAre(0, 0, 0, 1));
  EXPECT_THAT(std::span(weights).last(3), testing::UnorderedElementsAre(1, 2, 2));
}

TEST(Ranges, LargeCoordinatesStayWholeAt8Bits) {
  Builder builder;
  const Var at = builder.input("x", {DType::F32, {256}}) * 500;
  const Graph graph = builder.finish({apply(kFloor, at)});
  const Tensors sample = {Random(1).tensor({256}, 0, 1)};
  const Graph rounded = quantized(graph, sample, {quant::find_scheme("8a8w")});
  EXPECT_GT(sqnr_db(run_reference(graph, sample), run_reference(rounded, sample)), 60);
}

TEST(Ranges, AGeluSpendsNoLevelsFarBelowZero) {
  Builder builder;
  const Graph graph = builder.finish({apply(kGelu, builder.input("x", {DType::F32, {4096}}))});
  const Tensors sample = {Random(1).tensor({4096}, -100, 4)};
  const Graph rounded = quantized(graph, sample, {quant::find_scheme("8a8w")});
  EXPECT_GT(sqnr_db(run_reference(graph, sample), run_reference(rounded, sample)), 38);
}

TEST(Ranges, RoundingMovesNoValueAcrossAThreshold) {
  for (const BinaryFunction* comparison : {&kGreater, &kGreaterEqual, &kLess, &kLessEqual}) {
    for (const float threshold : {0.8F, -1.3F}) {
      Builder builder;
      const Var x = builder.input("x", {DType::F32, {9}});
      const Graph graph = builder.finish({apply(*comparison, x, threshold), x * x});
      const Graph rounded = quantized(graph, {Tensor::of({9}, std::vector<float>{-30, 40, 0, 1, 2, 3, 4, 5, 6})},
                                      {.scheme = quant::find_scheme("16a8w"), .refine = true});
      // These lie less than one level apart.
      std::vector<float> near;
      for (int i = -4; i <= 4; ++i) near.push_back(threshold + 2e-4F * static_cast<float>(i));
      const Tensors sample = {Tensor::of({9}, near)};
      const std::vector<int64_t> wanted = run_reference(graph, sample)[0].to_vector<int64_t>();
      EXPECT_EQ(run_reference(rounded, sample)[0].to_vector<int64_t>(), wanted) << comparison->name << threshold;
      EXPECT_EQ(emulate(rounded, sample).outputs[0].to_vector<int64_t>(), wanted) << comparison->name << threshold;
    }
  }
}

TEST(Ranges, AnAddendSpendsNoLevelsWhereTheReluAfterItsSumIsOff) {
  const auto sqnr_with = [](double lowest_output) {
    Builder builder;
    const Var branch = builder.input("branch", {DType::F32, {4096}});
    const Var stream = builder.input("stream", {DType::F32, {4096}});
    const Graph graph = builder.finish({clamp(stream + branch, lowest_output, kInfinity)});
    const Tensors sample = {Random(1).tensor({4096}, -200, 4), Random(2).tensor({4096}, 0, 8)};
    const Graph rounded = quantized(graph, sample, {quant::find_scheme("8a8w")});
    return sqnr_db(run_reference(graph, sample), run_reference(rounded, sample));
  };
  EXPECT_GT(sqnr_with(0), 42);
  // These clamps let the low values through, so those must not be cut.
  EXPECT_GT(sqnr_with(-50), 42);
  EXPECT_GT(sqnr_with(-1000), 42);
}

TEST(Ranges, AnAddendIsNotCutIfTheOtherMayExceedItsCalibratedPeak) {
  Builder builder;
  const Var branch = -builder.input("x", {DType::F32, {4096}});
  const Var stream = builder.input("stream", {DType::F32, {4096}});
  const Graph graph = builder.finish({clamp(stream + branch, 0, kInfinity)});
  const Tensors sample = {Random(1).tensor({4096}, -4, 200), Random(2).tensor({4096}, 0, 8)};
  // On this sample, the branch keeps the ReLU off, although the stream is far beyond its peak.
  const Tensors fresh = {Random(3).tensor({4096}, 100, 200), Random(4).tensor({4096}, 50, 90)};
  const auto largest_output = [&](const quant::Options& options, std::string_view scheme_of_sum) {
    const quant::Calibrated model(graph, {1, [&](size_t) -> const Tensors& { return sample; }}, options);
    quant::Choices choices(graph.nodes.size(), {quant::find_scheme(scheme_of_sum)});
    choices.front().scheme = options.scheme;
    return std::ranges::max(run_reference(quant::quantize(model, choices), fresh)[0].to_vector<float>());
  };
  const quant::Scheme scheme = quant::find_scheme("16a8w");
  EXPECT_EQ(largest_output({scheme}, "fp16"), 0);
  EXPECT_EQ(largest_output({.scheme = scheme, .input_ranges = {{1, {0, 100}}}}, "16a8w"), 0);
}

}  // namespace
}  // namespace hexcast::test
