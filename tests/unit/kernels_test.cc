// Each kernel by itself, on every instruction set of this processor, against plain loops in doubles.

#include <bit>
#include <cmath>
#include <numeric>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/histogram.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/integer_linear.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/kernels/substitution.h"
#include "hexcast/kernels/symmetric.h"
#include "support.h"

namespace hexcast::test {
namespace {

using kernels::InstructionSet;
using Floats = std::vector<float>;
using testing::NanSensitiveFloatNear;

constexpr float kInfinite = std::numeric_limits<float>::infinity();
constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

class Kernels : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override { kernels::use_instruction_set(GetParam()); }

  const ContextScope three_threads_ = ContextScope({.threads = 3});

  Floats floats(int64_t count) { return random_.tensor({count}).to_vector<float>(); }

  /// The results lie in longer rows, whose ends must stay as they are.
  void check_gemm(int64_t rows, int64_t depth, int64_t columns) {
    SCOPED_TRACE(format("{} x {} x {}", rows, depth, columns));
    const int64_t stride = columns + 3;
    const Floats a = floats(rows * depth);
    const Floats b = floats(depth * columns);
    const Floats bias = floats(columns);
    const Floats before = floats(rows * stride);
    kernels::PackedMatrix packed(depth, columns);
    packed.pack(b.data(), 1, depth);
    Floats c = before;
    kernels::gemm({a.data(), rows}, packed, {bias.data(), c.data(), -4, 5}, c.data(), stride);
    for (int64_t at = 0; at < rows * stride; ++at) {
      const int64_t column = at % stride;
      double sum = before[at] + (column < columns ? bias[column] : 0);
      for (int64_t k = 0; k < depth && column < columns; ++k) sum += a[at / stride * depth + k] * b[column * depth + k];
      ASSERT_NEAR(c[at], std::clamp(sum, -4.0, 5.0), 1e-4) << "at " << at;
    }
  }

  /// With scales that are powers of two, an exact sum has one right float.
  static void check_integers(const std::vector<int32_t>& levels, int32_t lowest, const std::vector<int8_t>& weights,
                             int64_t depth) {
    const int64_t rows = std::ssize(levels) / depth;
    const int64_t outputs = std::ssize(weights) / depth;
    SCOPED_TRACE(format("{} x {} x {}, from {}", rows, depth, outputs, lowest));
    Floats x;
    for (const int32_t level : levels) x.push_back(static_cast<float>(level) / 64);
    const Floats scales(outputs, 0.5F);
    Floats y(rows * outputs);
    kernels::IntegerLinear({outputs, depth, nullptr, weights.data(), scales.data()}, 1.0F / 64, lowest)(x.data(), rows,
                                                                                                        y.data());
    for (int64_t at = 0; at < rows * outputs; ++at) {
      int64_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += levels[at / outputs * depth + k] * weights[at % outputs * depth + k];
      ASSERT_EQ(y[at], static_cast<float>(sum) / 128) << "at " << at;
    }
  }

  Random random_{1};
};

TEST_P(Kernels, GemmIsRightAtEveryRemainder) {
  for (int64_t rows = 1; rows <= 15; ++rows) {
    for (const int64_t columns : {1, 4, 8, 15, 16, 17, 48, 65}) check_gemm(rows, 19, columns);
  }
  for (const int64_t depth : {0, 1, 192, 193, 1024, 1025, 1700}) check_gemm(9, depth, 21);
}

TEST_P(Kernels, GemmIsRightAcrossItsBlocks) {
  check_gemm(73, 1030, 1050);
  check_gemm(431, 5, 1100);
  check_gemm(53, 2048, 2000);
  // The rows alone give three threads enough blocks.
  check_gemm(870, 300, 1030);
}

TEST_P(Kernels, GemmIsRightWithPackedRowsAtEveryRemainder) {
  const ContextScope one_thread({.threads = 1});
  for (int64_t rows = 23; rows <= 30; ++rows) check_gemm(rows, 12, 517);
  for (const int64_t depth : {0, 4, 7, 1028, 1030}) check_gemm(68, depth, 517);
}

TEST_P(Kernels, GemmGivesTheSameBitsForScatteredRows) {
  constexpr int64_t kRows = 31;
  constexpr int64_t kColumns = 517;
  const ContextScope one_thread({.threads = 1});
  for (const int64_t length : {6, 8, 200, 600}) {
    const std::vector<int64_t> segments = {2 * length + 5, 0, length + 1};
    const Floats source = floats(kRows + 3 * length + 5);
    Floats dense;
    for (int64_t row = 0; row < kRows; ++row) {
      for (const int64_t segment : segments) std::copy_n(&source[row + segment], length, std::back_inserter(dense));
    }
    kernels::PackedMatrix packed(3 * length, kColumns);
    packed.pack(floats(3 * length * kColumns).data(), kColumns, 1);
    Floats expected(kRows * kColumns);
    Floats actual(kRows * kColumns);
    // One row at a time is never packed.
    for (int64_t row = 0; row < kRows; ++row)
      kernels::gemm({&dense[row * 3 * length], 1}, packed, {}, &expected[row * kColumns], kColumns);
    kernels::gemm({source.data(), kRows, {}, segments, 1}, packed, {}, actual.data(), kColumns);
    EXPECT_TRUE(actual == expected) << "segments of " << length;
  }
}

TEST_P(Kernels, GemmKeepsNanAndInfinityInTheirRows) {
  constexpr int64_t kColumns = 70;
  const Floats a = {kNotANumber, kInfinite, -kInfinite, 3e38F, 1e-45F, -2, 0.5F};
  const Floats clamped = {kNotANumber, kInfinite, 0, kInfinite, 0, 0, 1};
  kernels::PackedMatrix twos(1, kColumns);
  twos.pack(Floats(kColumns, 2).data(), 1, 1);
  Floats c(a.size() * kColumns);
  kernels::gemm({a.data(), std::ssize(a)}, twos, {.min = 0}, c.data(), kColumns);
  for (size_t at = 0; at < c.size(); ++at) EXPECT_THAT(c[at], NanSensitiveFloatNear(clamped[at / kColumns], 1e-40F));
}

TEST_P(Kernels, AHistogramCountsAllButZerosAndHugeValues) {
  Floats values = {0, kNotANumber, kInfinite, -1e30F, -4, std::nextafter(4.0F, 0.0F)};
  std::vector<int32_t> wanted = {1, 0, 0, 0, 0, 0, 0, 1};
  for (int i = 0; i < 1001; ++i) {
    values.insert(values.end(), {static_cast<float>(i % 7) - 3.5F, 0});
    ++wanted[i % 7];
  }
  std::vector<int32_t> counts(8);
  kernels::count_bins(values, 4, 1e30F, counts);
  EXPECT_EQ(counts, wanted);
}

TEST_P(Kernels, CholeskyFactorsAGramMatrixAcrossItsBlocks) {
  constexpr int64_t kDepth = 400;
  for (const int64_t size : {1, 9, 64, 65, 163}) {
    const Floats x = floats(size * kDepth);
    Floats factor(size * size);
    kernels::add_gram(factor.data(), size, size, x.data(), kDepth);
    ASSERT_TRUE(kernels::factor_cholesky(factor, size));
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        const float* row = &factor[j * size];
        ASSERT_NEAR(std::inner_product(row, row + j + 1, &factor[i * size], 0.0),
                    std::inner_product(&x[i * kDepth], &x[i * kDepth] + kDepth, &x[j * kDepth], 0.0), 1e-3);
      }
    }
  }
  Floats indefinite = {1, 0, 2, 1};
  EXPECT_FALSE(kernels::factor_cholesky(indefinite, 2));
}

TEST_P(Kernels, AnApproximateGramMatrixIsCloseForInputsOfAnySize) {
  constexpr int64_t kSize = 163;
  constexpr int64_t kDepth = 255;
  Floats x = floats(kSize * kDepth);
  for (int64_t i = 0; i < kSize * kDepth; ++i) x[i] = std::ldexp(x[i] + 3, static_cast<int>(i / kDepth % 30));
  Floats exact(kSize * kSize, 1);
  Floats approximate = exact;
  kernels::add_gram(exact.data(), kSize, kSize, x.data(), kDepth);
  kernels::add_approximate_gram(approximate.data(), kSize, kSize, x.data(), kDepth);
  for (int64_t i = 0; i < kSize; ++i) {
    for (int64_t at = i * kSize; at <= i * kSize + i; ++at) ASSERT_NEAR(approximate[at] / exact[at], 1, 1e-4);
  }
}

TEST_P(Kernels, RoundingBackwardLeavesAtMostHalfAStepInEachTerm) {
  constexpr int64_t kSize = 37;
  constexpr int64_t kRows = 21;
  constexpr float kStep = 0.125F;
  Floats factor = floats(kSize * kSize);
  for (int64_t k = 0; k < kSize; ++k) factor[k * kSize + k] = 3;
  const Floats weights = floats(kRows * kSize);
  kernels::RowTile steps;
  steps.values.fill(kStep);
  kernels::RowTile tile;
  tile.load(weights.data(), kSize, kRows, kSize);
  kernels::round_backward({factor.data(), kSize, kSize}, steps, -127, 127, {}, tile);
  Floats errors(weights.size());
  tile.store(errors.data(), kSize, kRows, kSize);
  for (int64_t at = 0; at < kRows * kSize; ++at) {
    ASSERT_NEAR(std::remainder(weights[at] - errors[at], kStep), 0, 1e-6);
    const int64_t k = at % kSize;
    double term = 0;
    for (int64_t j = k; j < kSize; ++j) term += errors[at - k + j] * factor[j * kSize + k];
    ASSERT_LE(std::abs(term), 3 * kStep / 2 + 1e-5);
  }
}

TEST_P(Kernels, IntegerSumsAreExactAtEveryRemainder) {
  for (const auto& [span, weight_limit] : {std::pair(65535, 128), {65535, 8}, {255, 128}, {255, 8}}) {
    for (const Shape& size : {Shape{1, 1, 1}, {1, 577, 37}, {2, 15, 3}, {4, 64, 16}, {7, 1000, 19}, {33, 47, 130}}) {
      const auto lowest = static_cast<int32_t>(-random_.between(0, span));
      std::vector<int32_t> levels(size[0] * size[1]);
      std::vector<int8_t> weights(size[2] * size[1]);
      for (int32_t& level : levels) level = lowest + static_cast<int32_t>(random_.between(0, span));
      for (int8_t& weight : weights) weight = static_cast<int8_t>(random_.between(-weight_limit, weight_limit - 1));
      check_integers(levels, lowest, weights, size[1]);
    }
  }
}

TEST_P(Kernels, IntegerSumsDoNotOverflow) {
  for (const int64_t depth : {480, 512, 960, 1024, 1920, 2048, 140'000}) {
    for (const int64_t rows : {1, 2}) {
      std::vector<int8_t> weights(depth, -128);
      weights.resize(2 * depth, 127);
      for (const auto& [level, lowest] : {std::pair(-32768, -32768), {65535, 0}, {-65535, -65535}})
        check_integers(std::vector(rows * depth, level), lowest, weights, depth);
    }
  }
}

TEST_P(Kernels, ActivationsAreRightOverAllFloats) {
  Floats x = {0, -0.0F, 1e-45F, 3e38F, -3e38F, kNotANumber};
  for (int step = -200; step <= 200; ++step) {
    const float magnitude = std::exp2(static_cast<float>(step) / 10);
    x.insert(x.end(), {magnitude, -magnitude});
  }
  const std::map<std::string, double (*)(double)> functions = {
      {"gelu", [](double v) { return v * std::erfc(-v / std::sqrt(2)) / 2; }},
      {"gelu_tanh", [](double v) { return v * (1 + std::tanh(0.7978845608 * (v + 0.044715 * v * v * v))) / 2; }},
      {"hardswish", [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; }},
      {"sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); }},
      {"tanh", [](double v) { return std::tanh(v); }},
  };
  for (const auto& [name, function] : functions) {
    Floats y(x.size());
    kernels::find_unary(name)(x.data(), std::ssize(x), y.data());
    for (size_t i = 0; i < x.size(); ++i) {
      const auto expected = static_cast<float>(function(x[i]));
      EXPECT_THAT(y[i], NanSensitiveFloatNear(expected, 1e-6F * std::max(1.0F, std::abs(expected))))
          << name << " of " << x[i];
    }
  }
}

TEST_P(Kernels, SoftmaxIsRightAtEveryLengthAndScale) {
  for (int64_t count = 1; count < 36; ++count) {
    for (const float scale : {1.0F, 60.0F, 1e38F}) {
      Floats x = floats(count);
      for (float& value : x) value *= scale;
      if (count > 2) x[1] = -kInfinite;
      Floats y(count);
      kernels::softmax(x.data(), count, false, y.data());
      const float largest = std::ranges::max(x);
      double total = 0;
      for (const float value : x) total += std::exp(static_cast<double>(value - largest));
      for (int64_t i = 0; i < count; ++i) {
        const double expected = std::exp(static_cast<double>(x[i] - largest)) / total;
        ASSERT_NEAR(y[i], expected, 2e-6 * expected + 1e-37) << count << " values times " << scale;
      }
    }
  }
}

TEST_P(Kernels, SoftmaxOfNanIsNan) {
  Floats x = floats(21);
  x[19] = kNotANumber;
  kernels::softmax(x.data(), std::ssize(x), false, x.data());
  EXPECT_THAT(x, testing::Each(testing::IsNan()));
}

TEST_P(Kernels, ALayerNormIsRightFarFromZero) {
  for (int64_t count = 2; count < 36; ++count) {
    Floats x(count, 1000);
    x.back() += static_cast<float>(count);
    kernels::normalize(x.data(), count, Floats(count, 2).data(), Floats(count, 1).data(), 0, x.data());
    EXPECT_NEAR(x.front(), 1 - 2 / std::sqrt(count - 1), 1e-3);
    EXPECT_NEAR(x.back(), 1 + 2 * std::sqrt(count - 1), 1e-3);
  }
}

TEST_P(Kernels, ExtremesLeaveOutWhatIsNotFinite) {
  for (int64_t count = 0; count < 36; ++count) {
    Floats x(count, 0.5F);
    x.insert(x.end(), {kInfinite, -7, kNotANumber, -kInfinite, 3});
    const kernels::Extremes found = kernels::find_extremes(x, 1e30F);
    EXPECT_EQ(std::pair(found.min, found.max), std::pair(-7.0F, 3.0F));
  }
}

TEST_P(Kernels, RoundingSaturatesAndTiesToEven) {
  Floats x = {0.25F, 0.75F, -0.25F, 1.3F, 3e38F, -kInfinite, kNotANumber};
  kernels::round_to_grid(x.data(), std::ssize(x), 0.5F, -4, 9, x.data());
  EXPECT_EQ(x, (Floats{0, 1, 0, 1.5F, 4.5F, -2, 0}));
}

TEST_P(Kernels, RoundingErrorCountsEachValueByItsImportance) {
  for (const int64_t count : {1, 7, 32, 45}) {
    const Floats x = floats(count);
    const Floats importance = floats(count);
    double expected = 0;
    for (int64_t i = 0; i < count; ++i)
      expected += importance[i] * std::pow(x[i] - std::clamp(std::rint(x[i] * 8), -8.0F, 7.0F) / 8, 2);
    EXPECT_NEAR(kernels::rounding_error(x, importance, 0.125F, -8, 7), expected, 1e-4) << count;
  }
}

TEST_P(Kernels, HadamardTransformIsAProductWithSylvestersMatrix) {
  for (const unsigned size : {1, 2, 8, 16, 128}) {
    const Floats x = floats(3 * int64_t{size});
    Floats found = x;
    kernels::hadamard_transform(found, size);
    for (unsigned at = 0; at < x.size(); ++at) {
      double sum = 0;
      for (unsigned i = 0; i < size; ++i) {
        const float value = x[at - at % size + i];
        sum += std::popcount(i & at) % 2 == 0 ? value : -value;
      }
      ASSERT_NEAR(found[at], sum, 1e-4) << size << " at " << at;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Kernels, testing::ValuesIn(kernels::supported_instruction_sets()),
                         [](const auto& info) { return replaced(replaced(name_of(info.param), " ", "_"), "-", ""); });

}  // namespace
}  // namespace hexcast::test
