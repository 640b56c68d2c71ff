#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

template <const BinaryFunction& kFunction>
Results logical(Call& call) {
  return apply(kFunction, to_bool(call.self()), to_bool(call.tensor("other")));
}

Var is_infinite(Var x) {
  return apply(kOr, apply(kEqual, to_float(x), kInfinity), apply(kEqual, to_float(x), -kInfinity));
}

Results nan_to_num(Call& call) {
  const Var x = call.self();
  if (!is_float(x.dtype())) return x;
  constexpr double kLargest = std::numeric_limits<float>::max();
  Var result = fill_where(x, is_nan(x), call.real("nan", 0));
  result = fill_where(result, apply(kEqual, x, kInfinity), call.real("posinf", kLargest));
  return fill_where(result, apply(kEqual, x, -kInfinity), call.real("neginf", -kLargest));
}

Results is_close(Call& call) {
  const Var a = real_input(call);
  const Var b = call.floats("other");
  const Var bound = abs(b) * call.real("rtol", 1e-5) + call.real("atol", 1e-8);
  const Var near = apply(kAnd, apply(kLessEqual, abs(a - b), bound), logical_not(is_infinite(b)));
  const Var close = apply(kOr, near, apply(kEqual, a, b));
  return call.flag("equal_nan") ? apply(kOr, close, apply(kAnd, is_nan(a), is_nan(b))) : close;
}

Results select_between(Call& call) {
  if (!call.has("other")) fail("gives a shape that depends on the values; use where(condition, a, b)");
  const DType dtype = call.result_type();
  return where(to_bool(call.tensor("condition")), cast(call.tensor("self"), dtype), cast(call.tensor("other"), dtype));
}

}  // namespace

Operators logic_operators() {
  return {
      {"eq", binary<kEqual>},
      {"ne not_equal", binary<kNotEqual>},
      {"lt less", binary<kLess>},
      {"le less_equal", binary<kLessEqual>},
      {"gt greater", binary<kGreater>},
      {"ge greater_equal", binary<kGreaterEqual>},
      {"isnan", [](Call& call) { return is_nan(call.self()); }},
      {"isinf", [](Call& call) { return is_infinite(call.self()); }},
      {"isposinf", [](Call& call) { return apply(kEqual, real_input(call), kInfinity); }},
      {"isneginf", [](Call& call) { return apply(kEqual, real_input(call), -kInfinity); }},
      {"isfinite",
       [](Call& call) {
         return apply(kAnd, apply(kLess, real_input(call), kInfinity), apply(kGreater, real_input(call), -kInfinity));
       }},
      {"isclose", is_close},
      {"nan_to_num", nan_to_num},
      {"where", select_between},
      {"masked_fill",
       [](Call& call) {
         return where(to_bool(call.tensor("mask")), cast(call.tensor("value"), call.self().dtype()), call.self());
       }},

      {"logical_not", [](Call& call) { return logical_not(call.self()); }},
      {"logical_and", logical<kAnd>},
      {"logical_or", logical<kOr>},
      {"logical_xor", logical<kXor>},
      {"bitwise_not",
       [](Call& call) { return call.self().dtype() == DType::Bool ? logical_not(call.self()) : -1 - call.self(); }},
      {"bitwise_and __and__", binary<kAnd>},
      {"bitwise_or __or__", binary<kOr>},
      {"bitwise_xor __xor__", binary<kXor>},
      {"bitwise_left_shift __lshift__", [](Call& call) { return combine(kMul, call.self(), two_to_the(call)); }},
      {"bitwise_right_shift __rshift__", [](Call& call) { return combine(kFloorDiv, call.self(), two_to_the(call)); }},
  };
}

}  // namespace hexcast::aten
