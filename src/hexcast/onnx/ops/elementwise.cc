#include "hexcast/onnx/ops/common.h"
#include "hexcast/onnx/ops/exported_attention.h"

namespace hexcast::onnx {
namespace {

/// For an op that ATen has under the same name in lower case.
Results as_in_aten(Call& call) {
  std::string name = call.op_type();
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return call.aten("aten." + name, {{"self", call.input(0)}});
}

Results log_of_1_plus(Call& call) {
  if (call.value(0).type == ElementType::Double)
    fail(
        "takes float64, but hexcast computes in float32, which rounds values near -1 to it; cast the input to float32");
  return as_in_aten(call);
}

Var with_both(Call& call, const std::string& target) {
  return call.aten(target, {{"self", call.input(0)}, {"other", call.input(1)}});
}

template <const BinaryFunction& kFunction>
Results of_both(Call& call) {
  return apply(kFunction, call.input(0), call.input(1));
}

template <const BinaryFunction& kFunction>
Var of_all(Call& call) {
  Var result = call.input(0);
  for (size_t i = 1; i < call.input_count(); ++i) result = apply(kFunction, result, call.input(i));
  return result;
}

Results divide(Call& call) {
  if (is_float(call.input(0).dtype())) return call.input(0) / call.input(1);
  return call.aten("aten.div",
                   {{"self", call.input(0)}, {"other", call.input(1)}, {"rounding_mode", std::string("trunc")}});
}

Results modulo(Call& call) {
  const bool truncates = call.flag("fmod");
  const Var a = call.input(0);
  const Var b = call.input(1);
  const Var rest = with_both(call, truncates ? "aten.fmod" : "aten.remainder");
  if (!is_float(a.dtype())) return rest;
  const Var is_unbounded = apply(kEqual, abs(b), kInfinity);
  const std::optional<Tensor> known = call.scope().evaluate(is_unbounded);
  if (known && std::ranges::count(known->values<bool>(), true) == 0) return rest;
  // The quotient is 0 there, and 0 times an infinity would be NaN.
  const Var finite = a + (a - a);
  return where(is_unbounded, truncates ? finite : where(apply(kLess, finite * b, 0), b, finite), rest);
}

Results raise_to_power(Call& call) {
  const Var base = call.input(0);
  const Var exponent = call.input(1);
  const DType dtype = is_float(exponent.dtype()) ? DType::F32 : base.dtype();
  const std::optional<double> number = exponent.scalar();
  const Var raised = with_rank(cast(base, dtype), exponent.rank());
  return cast(number ? power(raised, *number) : apply(kPow, raised, cast(exponent, dtype)), base.dtype());
}

Results shift_bits(Call& call) {
  const Var x = cast(call.input(0), DType::I64);
  const Var given = cast(call.input(1), DType::I64);
  const double width = bits_of(call.value(0).type);
  const Var is_beyond = apply(kOr, apply(kLess, given, 0), apply(kGreaterEqual, given, width));
  const Var count = fill_where(given, is_beyond, width - 1);
  const auto two_to = [&](Var exponent) { return apply(kPow, scalar_like(x, 2), exponent); };
  if (call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") {
    if (call.value(0).type == ElementType::Uint32) fail("hexcast lacks this op for uint32");
    return cast(fill_where(x * two_to(count), is_beyond, 0), call.input(0).dtype());
  }
  // Two steps keep each divisor within int64.
  const Var half = apply(kFloorDiv, count, 2);
  const Var shifted = apply(kFloorDiv, apply(kFloorDiv, x, two_to(half)), two_to(count - half));
  return cast(where(is_beyond, apply(kMin, shifted, 0), shifted), call.input(0).dtype());
}

Results is_infinite(Call& call) {
  const Var x = call.input(0);
  Var found = full(call.builder(), DType::Bool, {}, 0);
  if (call.flag("detect_negative", true)) found = apply(kOr, found, apply(kEqual, x, -kInfinity));
  if (call.flag("detect_positive", true)) found = apply(kOr, found, apply(kEqual, x, kInfinity));
  return broadcast_to(found, x.shape());
}

Results clip(Call& call) {
  Var x = call.input(0);
  const auto bound = [&](size_t position, std::string_view name, double none) -> std::optional<double> {
    const std::optional<double> given =
        call.has_input(position) ? call.input(position).scalar() : call.real(name, none);
    // Exporters write the largest float, or the largest integer, for no bound.
    const double largest = is_float(x.dtype()) ? std::numeric_limits<float>::max() : 0x1p62;
    return given && *given * none > 0 && std::abs(*given) >= largest ? none : given;
  };
  const std::optional<double> min = bound(1, "min", -kInfinity);
  const std::optional<double> max = bound(2, "max", kInfinity);
  if (min && max) return clamp(x, *min, *max);
  if (call.has_input(1)) x = apply(kMax, x, call.input(1));
  return call.has_input(2) ? apply(kMin, x, call.input(2)) : x;
}

Var hard_sigmoid(Var x, double alpha, double beta) {
  const bool is_pytorchs = std::abs(alpha * 6 - 1) < 1e-6 && beta == 0.5;
  return is_pytorchs ? apply(kHardSigmoid, x) : clamp(x * alpha + beta, 0, 1);
}

Var gelu(Call& call, Var x) {
  return apply(call.choice("approximate", {"none", "tanh"}) == "tanh" ? kGeluTanh : kGelu, x);
}

Var swish(Var x, double alpha) { return x * sigmoid(x * alpha); }

Var plus_bias(Call& call) { return call.has_input(1) ? call.input(0) + call.input(1) : call.input(0); }

Results bias_split_gelu(Call& call) {
  const Var x = plus_bias(call);
  const int64_t half = x.size(-1) / 2;
  return narrow(x, -1, 0, half) * apply(kGelu, narrow(x, -1, half, half));
}

Results selu(Call& call) {
  return call.aten("aten.elu", {{"self", call.input(0)},
                                {"alpha", call.real("alpha", 1.6732632423543772)},
                                {"scale", call.real("gamma", 1.0507009873554805)}});
}

Results shrink(Call& call) {
  const Var x = call.floats(0);
  const double bias = call.real("bias", 0);
  const double threshold = call.real("lambd", 0.5);
  const Var above = fill_where(x - bias, apply(kLessEqual, x, threshold), 0);
  return cast(where(apply(kLess, x, -threshold), x + bias, above), call.input(0).dtype());
}

Results dropout(Call& call) {
  call.ignore({"seed", "ratio"});
  call.ignore_input(1);
  const bool is_training = call.has_input(2) && call.fixed_integer(2) != 0;
  if (is_training && (!call.has_input(1) || call.fixed_real(1) > 0))
    fail("is random in training mode; export the model for inference");
  const Var x = call.input(0);
  return Vars{x, broadcast_to(full(call.builder(), DType::Bool, {}, 1), x.shape())};
}

Results hardmax(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.axis(call.opset() < 13 ? 1 : -1);
  const Var rows = call.opset() < 13 ? merge_axes(x, axis, x.rank()) : x;
  const Var winners = call.builder().add(ArgReduce{true, axis}, {rows});
  const Var positions = counting(call.builder(), rows.size(axis), axis, rows.rank());
  return reshape(to_float(apply(kEqual, positions, winners)), x.shape());
}

Results choose(Call& call) {
  const std::optional<Var> attention = without_nan_guard(call.input(0), call.input(1), call.input(2));
  return attention ? *attention : where(call.input(0), call.input(1), call.input(2));
}

}  // namespace

Var activate(const std::string& name, Var x, const std::vector<float>& parameters) {
  const auto parameter = [&](size_t i, double fallback) { return i < parameters.size() ? parameters[i] : fallback; };
  if (name.empty()) return x;
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "HardSwish") return apply(kHardSwish, x);
  if (name == "LeakyRelu") return apply(kPrelu, x, parameter(0, 0.01));
  if (name == "Clip") return clamp(x, parameter(0, -kInfinity), parameter(1, kInfinity));
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0, 0.2), parameter(1, 0.5));
  fail("hexcast lacks this op with the activation {}", name);
}

Var softmax_in_opset(Call& call, Var x, int64_t opset, bool is_log) {
  const int64_t axis = resolve_axis(call.integer("axis", opset < 13 ? 1 : -1), x.rank());
  if (opset >= 13) return softmax(x, axis, is_log);
  return reshape(softmax(merge_axes(x, axis, x.rank()), -1, is_log), x.shape());
}

Operators elementwise_operators() {
  return {
      {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish IsNaN Log Mish Neg "
       "Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh",
       as_in_aten},
      {"Log1p", log_of_1_plus},
      {"Add", of_both<kAdd>},
      {"Sub", of_both<kSub>},
      {"Mul", of_both<kMul>},
      {"Div", divide},
      {"Mod", modulo},
      {"Pow", raise_to_power},
      {"Sum com.microsoft.BiasAdd", [](Call& call) { return of_all<kAdd>(call); }},
      {"Mean", [](Call& call) { return of_all<kAdd>(call) / static_cast<double>(call.input_count()); }},
      {"Max", [](Call& call) { return of_all<kMax>(call); }},
      {"Min", [](Call& call) { return of_all<kMin>(call); }},
      {"Clip", clip},

      {"Equal", of_both<kEqual>},
      {"Less", of_both<kLess>},
      {"LessOrEqual", of_both<kLessEqual>},
      {"Greater", of_both<kGreater>},
      {"GreaterOrEqual", of_both<kGreaterEqual>},
      {"IsInf", is_infinite},
      {"Where", choose},
      {"And BitwiseAnd", of_both<kAnd>},
      {"Or BitwiseOr", of_both<kOr>},
      {"Xor BitwiseXor", of_both<kXor>},
      {"Not BitwiseNot", [](Call& call) { return call.aten("aten.bitwise_not", {{"self", call.input(0)}}); }},
      {"BitShift", shift_bits},

      {"LeakyRelu", [](Call& call) { return apply(kPrelu, call.input(0), call.real("alpha", 0.01)); }},
      {"PRelu", of_both<kPrelu>},
      {"Elu",
       [](Call& call) { return call.aten("aten.elu", {{"self", call.input(0)}, {"alpha", call.real("alpha", 1)}}); }},
      {"Celu",
       [](Call& call) { return call.aten("aten.celu", {{"self", call.input(0)}, {"alpha", call.real("alpha", 1)}}); }},
      {"Selu", selu},
      {"HardSigmoid",
       [](Call& call) { return hard_sigmoid(call.input(0), call.real("alpha", 0.2), call.real("beta", 0.5)); }},
      {"Softsign", [](Call& call) { return call.input(0) / (abs(call.input(0)) + 1); }},
      {"ThresholdedRelu",
       [](Call& call) {
         return fill_where(call.input(0), apply(kLessEqual, call.input(0), call.real("alpha", 1)), 0);
       }},
      {"Shrink", shrink},
      {"Gelu com.microsoft.Gelu", [](Call& call) { return gelu(call, call.input(0)); }},
      {"GeGLU", [](Call& call) { return gelu(call, call.input(0)) * call.input(1); }},
      {"com.microsoft.BiasGelu", [](Call& call) { return apply(kGelu, plus_bias(call)); }},
      {"com.microsoft.FastGelu", [](Call& call) { return apply(kGeluTanh, plus_bias(call)); }},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"Swish", [](Call& call) { return swish(call.input(0), call.real("alpha", 1)); }},
      {"SwiGLU", [](Call& call) { return swish(call.input(0), call.real("alpha", 1)) * call.input(1); }},
      {"com.microsoft.QuickGelu", [](Call& call) { return swish(call.input(0), call.real("alpha", 1.702)); }},
      {"Softmax", [](Call& call) { return softmax_in_opset(call, call.input(0), call.opset(), false); }},
      {"LogSoftmax", [](Call& call) { return softmax_in_opset(call, call.input(0), call.opset(), true); }},
      {"Hardmax", hardmax},
      {"Dropout", dropout},
  };
}

}  // namespace hexcast::onnx
