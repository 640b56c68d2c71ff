#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

/// Computes log(1 + exp(x)) in a form that cannot overflow.
Var softplus(Var x) { return relu(x) + log(exp(-abs(x)) + 1); }

Results softplus_with_threshold(Call& call) {
  // Above this value, softplus and the identity agree in float32.
  constexpr double kLinearFrom = 15;
  const double beta = call.real("beta", 1);
  const double threshold = call.real("threshold", 20);
  const Var scaled = call.self() * beta;
  const Var smooth = softplus(scaled) / beta;
  return threshold >= kLinearFrom ? smooth : where(apply(kGreater, scaled, threshold), call.self(), smooth);
}

Var elu(Var x, double alpha, double scale, double input_scale) {
  if (alpha == 1 && input_scale == 1) return apply(kElu, x) * scale;
  return (relu(x) + (exp(clamp(x, -kInfinity, 0) * input_scale) - 1) * alpha) * scale;
}

Results gelu(Call& call) { return apply(call.text("approximate") == "tanh" ? kGeluTanh : kGelu, call.self()); }

Results glu(Call& call) {
  const int64_t axis = call.axis("dim", -1);
  const int64_t half = call.self().size(axis) / 2;
  return narrow(call.self(), axis, 0, half) * sigmoid(narrow(call.self(), axis, half, half));
}

Results prelu(Call& call) {
  const Var x = call.self();
  const Var slope = call.tensor("weight");
  if (call.name() != "prelu") return apply(kPrelu, x, slope);
  return apply(kPrelu, x, x.rank() == 0 ? reshape(slope, {}) : per_channel(slope, x.rank()));
}

Results rrelu(Call& call) {
  if (call.flag("training")) fail("is random in training mode; call model.eval() before exporting");
  call.ignore({"noise"});
  return apply(kPrelu, call.self(), (call.real("lower", 1.0 / 8) + call.real("upper", 1.0 / 3)) / 2);
}

template <bool kLog>
Results softmax_along(Call& call) {
  call.ignore({"half_to_float"});
  return softmax(call.self(), call.axis("dim"), kLog);
}

/// A row that is all -inf gives zeros.
Results safe_softmax(Call& call) {
  const Var x = call.self();
  const int64_t axis = call.axis("dim");
  return fill_where(softmax(x, axis), apply(kEqual, reduce(Reduce::Kind::Max, x, {axis}), -kInfinity), 0);
}

Results dropout(Call& call) {
  const double share = call.real("p");
  if (call.flag("train", call.name() == "native_dropout") && share > 0) {
    fail("is random in training mode; call model.eval() before exporting");
  }
  if (call.name() != "native_dropout") return call.self();
  return Vars{call.self(), full(call.builder(), DType::Bool, call.self().shape(), 1)};
}

}  // namespace

Operators activation_operators() {
  return {
      {"relu", [](Call& call) { return relu(call.self()); }},
      {"relu6", [](Call& call) { return clamp(call.self(), 0, 6); }},
      {"hardtanh", [](Call& call) { return clamp(call.self(), call.real("min_val", -1), call.real("max_val", 1)); }},
      {"leaky_relu", [](Call& call) { return apply(kPrelu, call.self(), call.real("negative_slope", 0.01)); }},
      {"prelu _prelu_kernel", prelu},
      {"rrelu rrelu_with_noise", rrelu},
      {"threshold",
       [](Call& call) {
         return fill_where(call.self(), apply(kLessEqual, call.self(), call.real("threshold")), call.real("value"));
       }},
      {"elu",
       [](Call& call) {
         return elu(call.self(), call.real("alpha", 1), call.real("scale", 1), call.real("input_scale", 1));
       }},
      {"celu", [](Call& call) { return elu(call.self(), call.real("alpha", 1), 1, 1 / call.real("alpha", 1)); }},
      {"selu", [](Call& call) { return elu(call.self(), 1.6732632423543772, 1.0507009873554805, 1); }},
      {"gelu", gelu},
      {"sigmoid special_expit", [](Call& call) { return sigmoid(to_float(call.self())); }},
      {"tanh", [](Call& call) { return tanh(to_float(call.self())); }},
      {"hardsigmoid", [](Call& call) { return apply(kHardSigmoid, call.self()); }},
      {"hardswish", [](Call& call) { return apply(kHardSwish, call.self()); }},
      {"silu", [](Call& call) { return call.self() * sigmoid(call.self()); }},
      {"mish", [](Call& call) { return call.self() * tanh(softplus(call.self())); }},
      {"softplus", softplus_with_threshold},
      {"log_sigmoid log_sigmoid_forward", [](Call& call) { return -softplus(-call.self()); }},
      {"hardshrink",
       [](Call& call) {
         return fill_where(call.self(), apply(kLessEqual, abs(call.self()), call.real("lambd", 0.5)), 0);
       }},
      {"softshrink",
       [](Call& call) { return call.self() - clamp(call.self(), -call.real("lambd", 0.5), call.real("lambd", 0.5)); }},
      {"glu", glu},
      {"softmax _softmax special_softmax", softmax_along<false>},
      {"log_softmax _log_softmax special_log_softmax", softmax_along<true>},
      {"_safe_softmax", safe_softmax},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, Aliases::IfUnchanged},
      {"native_dropout", dropout},
  };
}

}  // namespace hexcast::aten
