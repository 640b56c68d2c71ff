#include "hexcast/kernels/pointwise.h"

#include <cmath>
#include <numbers>

#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/pointwise.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Wraps Highway's Exp, which is undefined where the result is not finite.
HWY_INLINE Vector exp_of(Vector x) {
  constexpr float kOverflows = 88.72284F;
  const Vector finite = hn::Exp(kFloats, clamp(x, splat(-200), splat(kOverflows)));
  return hn::IfThenElse(hn::Le(x, splat(kOverflows)), finite, hn::Mul(x, splat(kInfinity)));
}

/// A faster exp for x <= 0. It computes 2ⁿ times a Taylor series in the remainder, and flushes subnormal results to 0.
HWY_INLINE Vector exp_below_zero(Vector x) {
  constexpr float kUnderflows = -87.3F;
  // Adding this constant rounds to an integer, and leaves that in the low bits, biased like a float's exponent.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const Vector n = hn::Sub(rounded, splat(kRounder));
  const Vector rest = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  Vector series = splat(1.0F / 720);
#pragma GCC unroll 6
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, splat(coefficient));
  const Vector power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(kUnderflows)), hn::Mul(series, power));
}

HWY_INLINE Vector sigmoid_of(Vector x) {
  const Vector small = exp_below_zero(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(splat(1), small));
}

HWY_INLINE Vector tanh_of(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, clamp(x, splat(-20), splat(20))));
}

/// Approximates erf by Abramowitz and Stegun's formula 7.1.26, which is accurate to 1.5e-7.
HWY_INLINE Vector gelu_of(Vector x) {
  const Vector z = hn::Mul(hn::Abs(x), splat(std::numbers::sqrt2_v<float> / 2));
  const Vector t = hn::Div(splat(1), hn::MulAdd(z, splat(0.3275911F), splat(1)));
  Vector series = hn::MulAdd(t, splat(1.061405429F), splat(-1.453152027F));
  series = hn::MulAdd(t, series, splat(1.421413741F));
  series = hn::MulAdd(t, series, splat(-0.284496736F));
  series = hn::MulAdd(t, series, splat(0.254829592F));
  const Vector tail = hn::Mul(hn::Mul(hn::Mul(t, splat(0.5F)), series), exp_below_zero(hn::Neg(hn::Mul(z, z))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector gelu_tanh_of(Vector x) {
  const Vector cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.044715F), splat(1)));
  return hn::Mul(x, sigmoid_of(hn::Mul(cubic, splat(2 * std::sqrt(2 / std::numbers::pi_v<float>)))));
}

HWY_INLINE Vector hardsigmoid_of(Vector x) {
  return hn::Div(clamp(hn::Add(x, splat(3)), splat(0), splat(6)), splat(6));
}
HWY_INLINE Vector hardswish_of(Vector x) { return hn::Mul(x, hardsigmoid_of(x)); }
HWY_INLINE Vector abs_of(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector neg_of(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector sqrt_of(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector rsqrt_of(Vector x) { return hn::Div(splat(1), hn::Sqrt(x)); }

HWY_INLINE Vector add_of(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector sub_of(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector mul_of(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector div_of(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Neg(maximum(hn::Neg(a), hn::Neg(b))); }
HWY_INLINE Vector prelu_of(Vector x, Vector slope) { return hn::IfThenElse(hn::Gt(x, splat(0)), x, hn::Mul(x, slope)); }

template <Vector (*kFunction)(Vector)>
void map(const float* x, int64_t count, float* y) {
  for (int64_t i = 0; i < count; i += kLanes) store(kFunction(load(x + i, count - i)), y + i, count - i);
}

template <Vector (*kFunction)(Vector, Vector)>
void map_pairs(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector left = a_step == 0 ? splat(*a) : load(a + i, count - i);
    const Vector right = b_step == 0 ? splat(*b) : load(b + i, count - i);
    store(kFunction(left, right), y + i, count - i);
  }
}

UnaryKernel unary_named(std::string_view name) {
  if (name == "abs") return map<abs_of>;
  if (name == "exp") return map<exp_of>;
  if (name == "gelu") return map<gelu_of>;
  if (name == "gelu_tanh") return map<gelu_tanh_of>;
  if (name == "hardsigmoid") return map<hardsigmoid_of>;
  if (name == "hardswish") return map<hardswish_of>;
  if (name == "neg") return map<neg_of>;
  if (name == "rsqrt") return map<rsqrt_of>;
  if (name == "sigmoid") return map<sigmoid_of>;
  if (name == "sqrt") return map<sqrt_of>;
  if (name == "tanh") return map<tanh_of>;
  return nullptr;
}

BinaryKernel binary_named(std::string_view name) {
  if (name == "add") return map_pairs<add_of>;
  if (name == "sub") return map_pairs<sub_of>;
  if (name == "mul") return map_pairs<mul_of>;
  if (name == "div") return map_pairs<div_of>;
  if (name == "maximum") return map_pairs<maximum>;
  if (name == "minimum") return map_pairs<minimum>;
  if (name == "prelu") return map_pairs<prelu_of>;
  return nullptr;
}

void clamp_all(const float* x, int64_t count, float min, float max, float* y) {
  for (int64_t i = 0; i < count; i += kLanes)
    store(clamp(load(x + i, count - i), splat(min), splat(max)), y + i, count - i);
}

void round_all(const float* x, int64_t count, float scale, float lowest, float highest, float* y) {
  const Vector reciprocal = splat(static_cast<float>(1.0 / scale));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector level = hn::Round(clamp(hn::Mul(load(x + i, count - i), reciprocal), splat(lowest), splat(highest)));
    store(hn::IfThenZeroElse(hn::IsNaN(level), hn::Mul(level, splat(scale))), y + i, count - i);
  }
}

Extremes extremes_of(const float* values, int64_t length, int64_t rows, int64_t stride, float limit) {
  Vector min = splat(kInfinity);
  Vector max = splat(-kInfinity);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector x = load(values + row * stride + i, length - i, splat(kInfinity));
      const auto counts = hn::Lt(hn::Abs(x), splat(limit));
      min = hn::Min(min, hn::IfThenElse(counts, x, splat(kInfinity)));
      max = hn::Max(max, hn::IfThenElse(counts, x, splat(-kInfinity)));
    }
  }
  return {hn::ReduceMin(kFloats, min), hn::ReduceMax(kFloats, max)};
}

/// Sums in blocks, so that rounding errors do not pile up over a long row.
float sum_of(const float* x, int64_t count) {
  constexpr int64_t kBlock = 1024;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kBlock) {
    Vector sums = splat(0);
    for (int64_t i = begin; i < std::min(begin + kBlock, count); i += kLanes)
      sums = hn::Add(sums, load(x + i, count - i));
    total += hn::ReduceSum(kFloats, sums);
  }
  return static_cast<float>(total);
}

void softmax_of(const float* x, int64_t count, bool log, float* y) {
  const Vector nothing = splat(-kInfinity);
  Vector max = nothing;
  for (int64_t i = 0; i < count; i += kLanes) max = hn::Max(max, load(x + i, count - i, nothing));
  max = hn::MaxOfLanes(kFloats, max);
  // A sum in doubles rounds to the same float wherever the masked scores stand in the row.
  const hn::Repartition<double, Floats> doubles;
  auto sums = hn::Zero(doubles);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector shifted = hn::Sub(load(x + i, count - i, nothing), max);
    const Vector power = exp_below_zero(shifted);
    sums = hn::Add(sums, hn::Add(hn::PromoteLowerTo(doubles, power), hn::PromoteUpperTo(doubles, power)));
    store(log ? shifted : power, y + i, count - i);
  }
  const auto total = static_cast<float>(hn::ReduceSum(doubles, sums));
  const float correction = log ? std::log(total) : 1 / total;
  (log ? map_pairs<sub_of> : map_pairs<mul_of>)(y, 1, &correction, 0, count, y);
}

void normalize_row(const float* x, int64_t count, const float* gain, const float* bias, float epsilon, float* y) {
  const Vector mean = splat(bias != nullptr ? sum_of(x, count) / static_cast<float>(count) : 0);
  Vector squares = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector centred = hn::Sub(load(x + i, count - i, mean), mean);
    squares = hn::MulAdd(centred, centred, squares);
  }
  const Vector factor = splat(1 / std::sqrt(hn::ReduceSum(kFloats, squares) / static_cast<float>(count) + epsilon));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector unit = hn::Mul(hn::Sub(load(x + i, count - i), mean), factor);
    const Vector shift = bias != nullptr ? load(bias + i, count - i) : splat(0);
    store(hn::MulAdd(unit, load(gain + i, count - i), shift), y + i, count - i);
  }
}

float error_of_rounding(const float* x, const float* importance, int64_t count, float step, float lowest,
                        float highest) {
  Vector total = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector exact = load(x + i, count - i);
    const Vector level = clamp(hn::Round(hn::Mul(exact, splat(1 / step))), splat(lowest), splat(highest));
    const Vector error = hn::NegMulAdd(level, splat(step), exact);
    total = hn::MulAdd(hn::Mul(error, error), load(importance + i, count - i), total);
  }
  return hn::ReduceSum(kFloats, total);
}

void transform_runs(float* x, int64_t count, int64_t size) {
  const hn::RebindToSigned<Floats> integers;
  const auto lanes = hn::Iota(integers, 0);
  // At first, the two elements of a butterfly are in the same vector.
  for (int32_t half = 1; half < std::min(size, kLanes); half *= 2) {
    const auto partners = hn::IndicesFromVec(kFloats, hn::Xor(lanes, hn::Set(integers, half)));
    const auto is_second = hn::RebindMask(kFloats, hn::TestBit(lanes, hn::Set(integers, half)));
    const Vector signs = hn::IfThenElse(is_second, splat(-1), splat(1));
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vector own = load(x + i, count - i);
      store(hn::MulAdd(own, signs, hn::TableLookupLanes(own, partners)), x + i, count - i);
    }
  }
  for (int64_t half = kLanes; half < size; half *= 2) {
    for (float* run = x; run < x + count; run += 2 * half) {
      for (float* first = run; first < run + half; first += kLanes) {
        const Vector one = hn::LoadU(kFloats, first);
        const Vector other = hn::LoadU(kFloats, first + half);
        hn::StoreU(hn::Add(one, other), kFloats, first);
        hn::StoreU(hn::Sub(one, other), kFloats, first + half);
      }
    }
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

UnaryKernel find_unary(std::string_view name) { return HEXCAST_DISPATCH(unary_named)(name); }

BinaryKernel find_binary(std::string_view name) { return HEXCAST_DISPATCH(binary_named)(name); }

void clamp(const float* x, int64_t count, float min, float max, float* y) {
  HEXCAST_DISPATCH(clamp_all)(x, count, min, max, y);
}

void round_to_grid(const float* x, int64_t count, float scale, float lowest, float highest, float* y) {
  HEXCAST_DISPATCH(round_all)(x, count, scale, lowest, highest, y);
}

float rounding_error(std::span<const float> values, std::span<const float> importance, float step, float lowest,
                     float highest) {
  return HEXCAST_DISPATCH(error_of_rounding)(values.data(), importance.data(), std::ssize(values), step, lowest,
                                             highest);
}

void hadamard_transform(std::span<float> values, int64_t size) {
  HEXCAST_DISPATCH(transform_runs)(values.data(), std::ssize(values), size);
}

Extremes find_extremes(std::span<const float> values, float limit) {
  return find_extremes(values.data(), std::ssize(values), 1, 0, limit);
}

Extremes find_extremes(const float* values, int64_t length, int64_t rows, int64_t stride, float limit) {
  return HEXCAST_DISPATCH(extremes_of)(values, length, rows, stride, limit);
}

void softmax(const float* x, int64_t count, bool log, float* y) { HEXCAST_DISPATCH(softmax_of)(x, count, log, y); }

void normalize(const float* x, int64_t count, const float* gain, const float* bias, float epsilon, float* y) {
  HEXCAST_DISPATCH(normalize_row)(x, count, gain, bias, epsilon, y);
}

float sum(const float* x, int64_t count) { return HEXCAST_DISPATCH(sum_of)(x, count); }

}  // namespace hexcast::kernels
#endif
