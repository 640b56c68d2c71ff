#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "hexcast/ir/type.h"

namespace hexcast::ir {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A function is identified by the address of its constant below.
struct UnaryFunction {
  std::string_view name;
  double (*apply)(double);
};

inline constexpr UnaryFunction kAbs{"abs", [](double x) { return std::abs(x); }};
inline constexpr UnaryFunction kAsin{"asin", [](double x) { return std::asin(x); }};
inline constexpr UnaryFunction kAtan{"atan", [](double x) { return std::atan(x); }};
inline constexpr UnaryFunction kCeil{"ceil", [](double x) { return std::ceil(x); }};
inline constexpr UnaryFunction kCos{"cos", [](double x) { return std::cos(x); }};
inline constexpr UnaryFunction kElu{"elu", [](double x) { return x > 0 ? x : std::expm1(x); }};
inline constexpr UnaryFunction kErf{"erf", [](double x) { return std::erf(x); }};
inline constexpr UnaryFunction kExp{"exp", [](double x) { return std::exp(x); }};
inline constexpr UnaryFunction kFloor{"floor", [](double x) { return std::floor(x); }};
inline constexpr UnaryFunction kGelu{"gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }};
inline constexpr UnaryFunction kGeluTanh{"gelu_tanh", [](double x) {
                                           const double inner =
                                               (x + 0.044715 * x * x * x) * std::sqrt(2 / std::numbers::pi);
                                           return x * (1 + std::tanh(inner)) / 2;
                                         }};
inline constexpr UnaryFunction kHardSigmoid{"hardsigmoid", [](double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }};
inline constexpr UnaryFunction kHardSwish{"hardswish", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }};
inline constexpr UnaryFunction kLog{"log", [](double x) { return std::log(x); }};
inline constexpr UnaryFunction kNeg{"neg", [](double x) { return -x; }};
inline constexpr UnaryFunction kNot{"logical_not", [](double x) { return x == 0 ? 1.0 : 0.0; }};
inline constexpr UnaryFunction kRound{"round", [](double x) { return std::rint(x); }};
inline constexpr UnaryFunction kRsqrt{"rsqrt", [](double x) { return 1 / std::sqrt(x); }};
inline constexpr UnaryFunction kSigmoid{"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }};
inline constexpr UnaryFunction kSign{"sign", [](double x) { return (x > 0 ? 1.0 : 0.0) - (x < 0 ? 1.0 : 0.0); }};
inline constexpr UnaryFunction kSin{"sin", [](double x) { return std::sin(x); }};
inline constexpr UnaryFunction kSqrt{"sqrt", [](double x) { return std::sqrt(x); }};
inline constexpr UnaryFunction kTanh{"tanh", [](double x) { return std::tanh(x); }};

struct BinaryFunction {
  std::string_view name;
  double (*on_reals)(double, double);        ///< Null if the function takes no floats.
  int64_t (*on_integers)(int64_t, int64_t);  ///< Null if the function takes no integers or booleans.
  bool gives_bool = false;
};

/// Integers wrap around on overflow, as in PyTorch.
template <class Function>
constexpr BinaryFunction arithmetic(std::string_view name, Function) {
  return {name, [](double a, double b) { return Function{}(a, b); },
          [](int64_t a, int64_t b) { return static_cast<int64_t>(Function{}(uint64_t(a), uint64_t(b))); }};
}

template <class Function>
constexpr BinaryFunction comparison(std::string_view name, Function) {
  return {name, [](double a, double b) -> double { return Function{}(a, b); },
          [](int64_t a, int64_t b) -> int64_t { return Function{}(a, b); }, true};
}

double floor_divide_reals(double a, double b);
int64_t floor_divide_integers(int64_t a, int64_t b);
int64_t power_of_integers(int64_t base, int64_t exponent);

inline constexpr BinaryFunction kAdd = arithmetic("add", std::plus{});
inline constexpr BinaryFunction kSub = arithmetic("sub", std::minus{});
inline constexpr BinaryFunction kMul = arithmetic("mul", std::multiplies{});
inline constexpr BinaryFunction kDiv{"div", [](double a, double b) { return a / b; }, nullptr};
inline constexpr BinaryFunction kFloorDiv{"floor_divide", floor_divide_reals, floor_divide_integers};
inline constexpr BinaryFunction kPow{"pow", [](double a, double b) { return std::pow(a, b); }, power_of_integers};
inline constexpr BinaryFunction kMax{"maximum", [](double a, double b) { return a > b || std::isnan(a) ? a : b; },
                                     [](int64_t a, int64_t b) { return std::max(a, b); }};
inline constexpr BinaryFunction kMin{"minimum", [](double a, double b) { return a < b || std::isnan(a) ? a : b; },
                                     [](int64_t a, int64_t b) { return std::min(a, b); }};
inline constexpr BinaryFunction kPrelu{"prelu", [](double x, double slope) { return x > 0 ? x : x * slope; }, nullptr};
inline constexpr BinaryFunction kAnd{"bitwise_and", nullptr, [](int64_t a, int64_t b) { return a & b; }};
inline constexpr BinaryFunction kOr{"bitwise_or", nullptr, [](int64_t a, int64_t b) { return a | b; }};
inline constexpr BinaryFunction kXor{"bitwise_xor", nullptr, [](int64_t a, int64_t b) { return a ^ b; }};
inline constexpr BinaryFunction kEqual = comparison("eq", std::equal_to{});
inline constexpr BinaryFunction kNotEqual = comparison("ne", std::not_equal_to{});
inline constexpr BinaryFunction kLess = comparison("lt", std::less{});
inline constexpr BinaryFunction kLessEqual = comparison("le", std::less_equal{});
inline constexpr BinaryFunction kGreater = comparison("gt", std::greater{});
inline constexpr BinaryFunction kGreaterEqual = comparison("ge", std::greater_equal{});

struct Unary {
  const UnaryFunction* function;

  static constexpr Traits kTraits = {.is_elementwise = true};
  std::string_view name() const { return function->name; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Unary&) const = default;
};

/// Inputs: two tensors of the same dtype and rank. Axes of size 1 broadcast.
struct Binary {
  const BinaryFunction* function;

  static constexpr Traits kTraits = {.is_elementwise = true};
  std::string_view name() const { return function->name; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Binary&) const = default;
};

/// ReLU, ReLU6 and hardtanh.
struct Clamp {
  double min = -kInfinity;
  double max = kInfinity;

  bool is_relu() const { return min == 0 && max == kInfinity; }
  static constexpr Traits kTraits = {.is_elementwise = true};
  std::string_view name() const { return is_relu() ? "relu" : "clamp"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Clamp&) const = default;
};

/// Inputs: condition, value if true, value if false; all of one rank.
struct Where {
  static constexpr Traits kTraits = {.is_elementwise = true};
  static std::string_view name() { return "where"; }
  static Flow flow() { return Flow::Joins; }
  static Types infer(const Types& inputs);
  static void evaluate(const Tensors& inputs, Tensors& outputs);
  bool operator==(const Where&) const = default;
};

struct Cast {
  DType to;

  static constexpr Traits kTraits = {.is_elementwise = true};
  static std::string_view name() { return "cast"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  static void evaluate(const Tensors& inputs, Tensors& outputs);
  bool operator==(const Cast&) const = default;
};

/// Converts real values to the encoding of its output. Either side may lack an encoding, so this op also quantizes and
/// dequantizes.
struct Requantize {
  static constexpr Traits kTraits = {.is_elementwise = true, .only_converts = true};
  static std::string_view name() { return "requantize"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  static void evaluate(const Tensors& inputs, Tensors& outputs);
  bool operator==(const Requantize&) const = default;
};

using ElementwiseOps = OpList<Unary, Binary, Clamp, Where, Cast, Requantize>;

}  // namespace hexcast::ir
