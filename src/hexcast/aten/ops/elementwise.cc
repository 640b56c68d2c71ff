#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

using std::numbers::pi;

template <const UnaryFunction& kFunction>
Results on_reals(Call& call) {
  return apply(kFunction, real_input(call));
}

template <const UnaryFunction& kFunction>
Results on_own_type(Call& call) {
  return apply(kFunction, call.self());
}

template <const UnaryFunction& kFunction>
Results rounding(Call& call) {
  return is_float(call.self().dtype()) ? apply(kFunction, call.self()) : call.self();
}

Var times_alpha(Call& call, Var x) { return call.real("alpha", 1) == 1 ? x : combine(kMul, x, call.tensor("alpha")); }

Var truncate(Var x) { return is_float(x.dtype()) ? apply(kSign, x) * apply(kFloor, abs(x)) : x; }

Var floor_divide(Var a, Var b) {
  return is_float(common_type(a, b)) ? apply(kFloor, to_float(a) / to_float(b)) : combine(kFloorDiv, a, b);
}

Var truncating_divide(Var a, Var b) {
  if (is_float(common_type(a, b))) return truncate(to_float(a) / to_float(b));
  return combine(kMul, combine(kFloorDiv, abs(a), abs(b)), combine(kMul, apply(kSign, a), apply(kSign, b)));
}

Results divide(Call& call) {
  const Var a = call.self();
  const Var b = call.tensor("other");
  const std::string mode = call.text("rounding_mode");
  if (mode == "floor") return floor_divide(a, b);
  return mode == "trunc" ? truncating_divide(a, b) : to_float(a) / to_float(b);
}

template <Var (*kDivide)(Var, Var)>
Results remainder(Call& call) {
  const Var a = call.self();
  const Var b = call.tensor("other");
  return combine(kSub, a, combine(kMul, kDivide(a, b), b));
}

Results pow(Call& call) {
  const Var base = cast(call.self(), call.result_type());
  if (!call.has_tensor("exponent")) return power(base, call.real("exponent"));
  const Var exponent = cast(call.tensor("exponent"), base.dtype());
  const bool is_exponential = !call.has_tensor("self") && call.real("self") > 0 && is_float(base.dtype());
  return is_exponential && !try_evaluate(exponent) ? exp(exponent * std::log(call.real("self")))
                                                   : apply(kPow, base, exponent);
}

Results round(Call& call) {
  if (!is_float(call.self().dtype())) return call.self();
  const double factor = std::pow(10.0, call.integer("decimals", 0));
  const Var rounded = apply(kRound, call.self() * factor);
  return factor == 1 ? rounded : apply(kDiv, rounded, factor);
}

Results clamp_between(Call& call) {
  Var x = cast(call.self(), call.result_type());
  if (!call.has_tensor("min") && !call.has_tensor("max")) {
    return clamp(x, call.real("min", -kInfinity), call.real("max", kInfinity));
  }
  if (call.has("min")) x = combine(kMax, x, call.tensor("min"));
  return call.has("max") ? combine(kMin, x, call.tensor("max")) : x;
}

Results atan2(Call& call) {
  const Var y = real_input(call);
  const Var x = call.floats("other");
  // The ratio of the smaller to the larger magnitude is at most 1, so it quantizes finely. Symmetry gives the rest.
  const Var larger = apply(kMax, abs(x), abs(y));
  const Var octant = apply(kAtan, apply(kMin, abs(x), abs(y)) / fill_where(larger, logical_not(larger), 1));
  const Var quadrant = where(apply(kGreater, abs(y), abs(x)), pi / 2 - octant, octant);
  const Var half = where(apply(kLess, x, 0), pi - quadrant, quadrant);
  return where(apply(kLess, y, 0), -half, half);
}

Results logit(Call& call) {
  Var x = real_input(call);
  if (const double least = call.real("eps", -1); least >= 0)
    x = fill_where(clamp(x, -kInfinity, 1 - least), apply(kLess, x, least), least);
  return log(x / (1 - x));
}

/// Converts fmax and fmin: if one operand is NaN, the result is the other operand.
template <const BinaryFunction& kFunction>
Results extreme_of_numbers(Call& call) {
  const Var a = cast(call.self(), call.result_type());
  const Var b = cast(call.tensor("other"), a.dtype());
  return where(is_nan(a), b, where(is_nan(b), a, apply(kFunction, a, b)));
}

Results sinc(Call& call) {
  const Var angle = real_input(call) * pi;
  return fill_where(apply(kSin, angle) / fill_where(angle, logical_not(angle), 1), logical_not(angle), 1);
}

/// Near 0, where adding 1 would round x away, the series x + second x² + third x³ takes over.
Var with_series_near_zero(Var x, Var elsewhere, double second, double third) {
  constexpr double kSmall = 1.0 / 64;
  const Var small = clamp(x, -kSmall, kSmall);
  return where(apply(kLess, abs(x), kSmall), small * ((small * third + second) * small + 1), elsewhere);
}

Results log_of_1_plus(Call& call) {
  const Var x = real_input(call);
  return with_series_near_zero(x, log(x + 1), -1.0 / 2, 1.0 / 3);
}

Results exp_minus_1(Call& call) {
  const Var x = real_input(call);
  return with_series_near_zero(x, exp(x) - 1, 1.0 / 2, 1.0 / 6);
}

Results x_log_y(Call& call) {
  const Var x = real_input(call);
  return x * log(fill_where(call.floats("other"), logical_not(x), 1));
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"abs absolute", on_own_type<kAbs>},
      {"neg negative", on_own_type<kNeg>},
      {"sign sgn", on_own_type<kSign>},
      {"ceil", rounding<kCeil>},
      {"floor", rounding<kFloor>},
      {"round", round},
      {"trunc fix", [](Call& call) { return truncate(call.self()); }},
      {"frac", [](Call& call) { return call.self() - truncate(call.self()); }},
      {"sqrt", on_reals<kSqrt>},
      {"rsqrt", on_reals<kRsqrt>},
      {"reciprocal", [](Call& call) { return 1 / real_input(call); }},
      {"square", [](Call& call) { return call.self() * call.self(); }},
      {"exp", on_reals<kExp>},
      {"exp2 special_exp2", [](Call& call) { return exp(real_input(call) * std::numbers::ln2); }},
      {"expm1 special_expm1", exp_minus_1},
      {"log", on_reals<kLog>},
      {"log2", [](Call& call) { return log(real_input(call)) * std::numbers::log2e; }},
      {"log10", [](Call& call) { return log(real_input(call)) * std::numbers::log10e; }},
      {"log1p special_log1p", log_of_1_plus},
      {"logit special_logit", logit},
      {"logaddexp", [](Call& call) { return log_add_exp(real_input(call), call.floats("other")); }},
      {"erf special_erf", on_reals<kErf>},
      {"erfc special_erfc", [](Call& call) { return 1 - apply(kErf, real_input(call)); }},
      {"sin", on_reals<kSin>},
      {"cos", on_reals<kCos>},
      {"tan", [](Call& call) { return apply(kSin, real_input(call)) / apply(kCos, real_input(call)); }},
      {"asin arcsin", on_reals<kAsin>},
      {"acos arccos", [](Call& call) { return pi / 2 - apply(kAsin, real_input(call)); }},
      {"atan arctan", on_reals<kAtan>},
      {"atan2 arctan2", atan2},
      {"sinh", [](Call& call) { return (exp(real_input(call)) - exp(-real_input(call))) * 0.5; }},
      {"cosh", [](Call& call) { return (exp(real_input(call)) + exp(-real_input(call))) * 0.5; }},
      {"asinh arcsinh",
       [](Call& call) {
         const Var x = real_input(call);
         return apply(kSign, x) * log(abs(x) + sqrt(x * x + 1));
       }},
      {"acosh arccosh", [](Call& call) { return log(real_input(call) + sqrt(power(real_input(call), 2) - 1)); }},
      {"atanh arctanh", [](Call& call) { return (log(real_input(call) + 1) - log(1 - real_input(call))) * 0.5; }},
      {"deg2rad", [](Call& call) { return real_input(call) * (pi / 180); }},
      {"rad2deg", [](Call& call) { return real_input(call) * (180 / pi); }},

      {"add", [](Call& call) { return combine(kAdd, call.self(), times_alpha(call, call.tensor("other"))); }},
      {"sub subtract", [](Call& call) { return combine(kSub, call.self(), times_alpha(call, call.tensor("other"))); }},
      {"rsub", [](Call& call) { return combine(kSub, call.tensor("other"), times_alpha(call, call.self())); }},
      {"mul multiply", binary<kMul>},
      {"div divide true_divide", divide},
      {"floor_divide", [](Call& call) { return floor_divide(call.self(), call.tensor("other")); }},
      {"remainder", remainder<floor_divide>},
      {"fmod", remainder<truncating_divide>},
      {"pow float_power", pow},
      {"maximum", binary<kMax>},
      {"minimum", binary<kMin>},
      {"fmax", extreme_of_numbers<kMax>},
      {"fmin", extreme_of_numbers<kMin>},
      {"copysign",
       [](Call& call) {
         return where(apply(kLess, call.floats("other"), 0), -abs(real_input(call)), abs(real_input(call)));
       }},
      {"heaviside",
       [](Call& call) {
         return where(to_bool(call.self()), cast(apply(kGreater, real_input(call), 0), call.result_type()),
                      call.tensor("values"));
       }},
      {"ldexp", [](Call& call) { return real_input(call) * two_to_the(call); }},
      {"xlogy", x_log_y},
      {"sinc special_sinc", sinc},
      {"clamp clip clamp_min clamp_max", clamp_between},
      {"hypot", [](Call& call) { return sqrt(power(real_input(call), 2) + power(call.floats("other"), 2)); }},
      {"lerp", [](Call& call) { return call.self() + (call.floats("end") - call.self()) * call.floats("weight"); }},
      {"addcmul",
       [](Call& call) {
         return real_input(call) + call.floats("tensor1") * call.floats("tensor2") * call.real("value", 1);
       }},
      {"addcdiv",
       [](Call& call) {
         return real_input(call) + call.floats("tensor1") / call.floats("tensor2") * call.real("value", 1);
       }},

  };
}

}  // namespace hexcast::aten
