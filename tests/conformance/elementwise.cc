// Functions on every value, and on every kind of shape.

#include "case.h"
#include "hard_values.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

constexpr std::array kUnaryFunctions = {
    &kNeg,      &kAbs,         &kAsin,      &kAtan, &kCeil,  &kCos,   &kElu,     &kErf,  &kExp, &kFloor, &kGelu,
    &kGeluTanh, &kHardSigmoid, &kHardSwish, &kLog,  &kRound, &kRsqrt, &kSigmoid, &kSign, &kSin, &kSqrt,  &kTanh};
constexpr std::array kBinaryFunctions = {&kAdd,   &kSub,   &kMul,      &kDiv,  &kPow,       &kMax,     &kMin,
                                         &kPrelu, &kEqual, &kNotEqual, &kLess, &kLessEqual, &kGreater, &kGreaterEqual};
constexpr std::array kIntegerFunctions = {&kAdd, &kSub,   &kMul,      &kFloorDiv, &kMax,
                                          &kMin, &kEqual, &kNotEqual, &kLess,     &kGreaterEqual};
constexpr std::array kComparisons = {&kEqual, &kNotEqual, &kLess, &kLessEqual, &kGreater, &kGreaterEqual};
constexpr std::array kLogicFunctions = {&kAnd, &kOr, &kXor, &kEqual};

Knob function_knob(const auto& functions) {
  std::vector<std::string> names;
  for (const auto* function : functions) names.emplace_back(function->name);
  return {"op", join(names, " ")};
}

const auto& chosen_function(const Draft& draft, const auto& functions) {
  return **std::ranges::find_if(functions, [&](const auto* function) { return draft.is("op", function->name); });
}

Tensor as_row(const std::vector<float>& values) { return Tensor::of({std::ssize(values)}, values); }

/// Every fp16 number of the range, or every level of its encoding.
std::vector<float> every_value(const Draft& draft, Range range) {
  if (draft.is("precision", "fp16"))
    return range.max > kLargestHalf ? test::all_halves(range.min < 0 ? -kInfinity : 0, kInfinity)
                                    : test::all_halves(range.min, range.max);
  std::vector<float> levels(size_t{1} << draft.number("precision"));
  for (size_t i = 0; i < levels.size(); ++i)
    levels[i] = static_cast<float>(
        std::lerp(range.min, range.max, static_cast<double>(i) / static_cast<double>(levels.size() - 1)));
  return levels;
}

/// Some of them, with both ends, and zero.
std::vector<float> grid_of(const Draft& draft, Range range) {
  constexpr size_t kSteps = 96;
  const std::vector<float> all = every_value(draft, range);
  std::vector<float> some = {0};
  for (size_t i = 0; i <= kSteps; ++i) some.push_back(all[i * (all.size() - 1) / kSteps]);
  for (const float whole : {-3.0F, -2.0F, -1.0F, 1.0F, 2.0F, 3.0F}) {
    if (whole > range.min && whole < range.max) some.push_back(whole);
  }
  return some;
}

Vars unary(Draft& draft) {
  const UnaryFunction& function = chosen_function(draft, kUnaryFunctions);
  Range range = draft.range("range");
  if (draft.is("precision", "fp16") && range.max > 0.1 && range.max < kLargestHalf) fail("has no values of its own");
  if (std::isnan(function.apply(-0.5))) range.min = 0;
  if (&function == &kAsin) range = {std::max(range.min, -1.0), std::min(range.max, 1.0)};
  std::vector<float> values = every_value(draft, range);
  std::erase_if(values, [&](float x) { return std::isnan(function.apply(x)); });
  return {apply(function, draft.input(as_row(values)))};
}

Vars unary_on_shapes(Draft& draft) {
  const UnaryFunction& function = chosen_function(draft, kUnaryFunctions);
  const Var x = draft.input(draft.shape());
  if (std::ranges::any_of(draft.sample[0].values<float>(),
                          [&](float each) { return !std::isfinite(function.apply(each)); }))
    fail("has no finite result");
  return {apply(function, x)};
}

Vars binary(Draft& draft) {
  const BinaryFunction& function = chosen_function(draft, kBinaryFunctions);
  Range bases = draft.range("first");
  // An encoding holds no whole exponent exactly, so a negative base would give NaN.
  if (&function == &kPow && !draft.is("precision", "fp16")) bases.min = 0;
  std::vector<float> left;
  std::vector<float> right;
  const std::vector<float> seconds = grid_of(draft, draft.range("second"));
  for (const float a : grid_of(draft, bases)) {
    for (const float b : seconds) {
      // The sign of a pole follows that of a zero, which the NPU does not keep.
      const auto is_minus_zero = [](float x) { return x == 0 && std::signbit(x); };
      const bool is_pole = (&function == &kDiv && is_minus_zero(b)) || (&function == &kPow && is_minus_zero(a));
      if (std::isnan(function.on_reals(a, b)) || is_pole || (&function == &kPow && a < 0 && std::isinf(a * b)))
        continue;
      left.push_back(a);
      right.push_back(b);
    }
  }
  const Var a = draft.input(as_row(left));
  return {apply(function, a, draft.input_or_constant("operand", as_row(right)))};
}

/// Zero over an epsilon that the encoding rounds to zero, beside other quotients.
Vars masked_mean(Draft& draft) {
  const Var weights = draft.input(Tensor::of<float>({8}, {0, 1, 2, 0, 3, 4, 0, 2}));
  const Var sums = draft.input(Tensor::of<float>({8}, {0, 1, -1, 0, 2, 3, 0, 1}));
  return {sums / weights};
}

Vars with_number(Draft& draft) {
  const BinaryFunction& function = chosen_function(draft, kBinaryFunctions);
  const auto number = static_cast<float>(Half(std::stof(draft.text("number"))));
  const bool is_first = draft.is("side", "first");
  if (&function == &kPow && (is_first ? number <= 0 : !draft.is("values", "positive"))) fail("has no real result");
  if (&function == &kDiv && number == 0) fail("has no result for zero");
  const Var x = draft.input(draft.shape());
  return {is_first ? apply(function, scalar_like(x, number), x) : apply(function, x, number)};
}

/// The shape of an operand that broadcasts as the knob says.
Shape partner_shape(const Draft& draft) {
  Shape shape = draft.shape();
  if (draft.is("broadcast", "rows")) shape.back() = 1;
  if (draft.is("broadcast", "columns")) std::fill(shape.begin(), shape.end() - 1, 1);
  if (draft.is("broadcast", "batch")) shape.front() = 1;
  return shape;
}

Vars broadcasting(Draft& draft) {
  const Var x = draft.input(draft.shape());
  const Var other = draft.input_or_constant("operand", draft.random.tensor(partner_shape(draft), 0.5, 2));
  if (!draft.is("op", "where")) return {apply(chosen_function(draft, kBinaryFunctions), x, other)};
  return {where(draft.input(draft.random.tensor(partner_shape(draft), 0, 1, DType::Bool)), x, other)};
}

Vars clamps(Draft& draft) {
  const Range bounds = draft.range("bounds");
  return {clamp(draft.input(as_row(grid_of(draft, draft.range("range")))), bounds.min, bounds.max)};
}

Vars integers(Draft& draft) {
  const BinaryFunction& function = chosen_function(draft, kIntegerFunctions);
  const double largest = &function == &kMul ? 4e4 : std::stod(draft.text("largest"));
  const DType dtype = draft.is("dtype", "int32") ? DType::I32 : DType::I64;
  const Var a = draft.input(draft.random.tensor(draft.shape(), -largest, largest, dtype));
  Tensor b = draft.random.tensor(partner_shape(draft), -largest / 3, largest / 3, DType::I64);
  std::ranges::replace(b.mutable_values<int64_t>(), 0, 1);
  return {apply(function, a, draft.input_or_constant("operand", b.to(dtype)))};
}

/// Which positions lie inside a range, as sampling code asks.
Vars valid_indices(Draft& draft) {
  const Var index = cast(apply(kFloor, draft.input(draft.random.tensor(draft.shape(), -4, 12))), DType::I64);
  const Var is_inside = apply(chosen_function(draft, kComparisons), index, clamp(index, 0, 7));
  return {where(is_inside, full(draft.builder, DType::F32, {}, 1), full(draft.builder, DType::F32, {}, 0))};
}

Vars logic(Draft& draft) {
  const Var a = draft.input(draft.random.tensor(draft.shape(), 0, 1, DType::Bool));
  const Var b = draft.input(draft.random.tensor(partner_shape(draft), 0, 1, DType::Bool));
  return {apply(kNot, apply(chosen_function(draft, kLogicFunctions), a, b))};
}

Vars casts(Draft& draft) {
  const std::map<std::string, DType> dtypes = {{"float32", DType::F32}, {"int32", DType::I32}, {"int64", DType::I64},
                                               {"uint8", DType::U8},    {"bool", DType::Bool}, {"float16", DType::F16}};
  const DType from = dtypes.at(draft.text("from"));
  const DType to = dtypes.at(draft.text("to"));
  if (to == DType::F16 && from != DType::F32) fail("is only for outputs");
  if (from == to || (from != DType::F32 && !draft.is("precision", "fp16"))) fail("is no case of its own");
  const bool has_bytes = from == DType::U8 || to == DType::U8;
  const double high = from == DType::Bool ? 1 : (has_bytes ? 200 : std::stod(draft.text("largest")));
  Var x = draft.input(draft.random.tensor(draft.shape(), high > 1 && !has_bytes ? -high : 0, high, from));
  // The NPU casts an input from float32, and anything else from fp16.
  if (draft.is("source", "computed") && from == DType::F32) x = apply(kAbs, x);
  return {cast(x, to)};
}

}  // namespace

std::vector<Family> elementwise_families() {
  constexpr const char* kRanges = "-1:1 -1e5:1e5 -0.001:0.001 -0.05:0.05 0:1 -10:10 -30:2 0:100 -300:300";
  const Knob operand = {"operand", "input constant"};
  const Knob broadcast = {"broadcast", "none rows columns batch"};
  const Knob shape = {"shape", kShapes};
  const Knob number = {"number", "2 0.5 0 -1 0.3 1e-6 1e-3 -3 1000 20000 60000"};
  return {
      {"unary", {function_knob(kUnaryFunctions), {"range", kRanges}}, unary},
      {"unary_shapes", {function_knob(kUnaryFunctions), shape, values_knob()}, unary_on_shapes, 33},
      {"binary_fp16",
       {function_knob(kBinaryFunctions), {"first", "-1e5:1e5"}, {"second", "-1e5:1e5 -10:10"}, {"operand", "input"}},
       binary,
       0,
       "fp16"},
      {"binary",
       {function_knob(kBinaryFunctions),
        {"first", kRanges},
        {"second", "-1:1 0:1 -10:10 -0.001:0.001 -300:300"},
        operand},
       binary,
       28},
      {"masked_mean", {}, masked_mean, 0, "16 8"},
      {"with_number",
       {function_knob(kBinaryFunctions), number, {"side", "second first"}, {"shape", "4x8 2x3x5x7"}, values_knob()},
       with_number,
       28},
      {"broadcast",
       {{"op", "add sub mul div maximum prelu lt where"}, shape, broadcast, operand, values_knob()},
       broadcasting,
       21},
      {"clamp", {{"bounds", "0:inf 0:6 -1:1 -inf:0 0.5:inf 1e-5:inf -100:200"}, {"range", kRanges}}, clamps, 9},
      {"integers",
       {function_knob(kIntegerFunctions),
        {"dtype", "int32 int64"},
        {"largest", "100 1e5 1e9"},
        shape,
        broadcast,
        operand},
       integers,
       30,
       "fp16"},
      {"valid_indices", {function_knob(kComparisons), {"shape", "30x1 2x30x3 4x31 4x32"}}, valid_indices, 0, "fp16"},
      {"logic", {function_knob(kLogicFunctions), shape, broadcast}, logic, 8, "fp16"},
      {"cast",
       {{"from", "float32 int32 int64 uint8 bool"},
        {"to", "int32 float32 int64 uint8 bool float16"},
        {"largest", "4 100 60000"},
        {"source", "input computed"},
        {"shape", "4x8 2x33 2x1024 1x5000 2x3x5x7"}},
       casts,
       16},
  };
}

}  // namespace hexcast::conformance
