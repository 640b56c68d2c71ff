#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

using Kind = Attribute::Kind;

ElementType type_named(Call& call, std::string_view name, ElementType fallback = ElementType::Undefined) {
  const auto type = call.has(name) ? static_cast<ElementType>(call.positive(name)) : fallback;
  call.set_result_type(type);
  return type;
}

Var tensor_in(Call& call, std::string_view name) {
  const Constant& constant = call.attribute(name, Kind::Tensor).tensor;
  call.set_result_type(constant.type);
  return call.scope().add_constant(constant);
}

Results constant(Call& call) {
  Builder& builder = call.builder();
  if (call.has("value_int")) return builder.constant(Tensor::of({}, Ints{call.integer("value_int")}));
  if (call.has("value_ints")) return indices_of(builder, call.integers("value_ints"));
  if (call.has("value_float")) return full(builder, DType::F32, {}, call.real("value_float", 0));
  if (!call.has("value_floats")) return tensor_in(call, "value");
  const std::vector<float> values = call.reals("value_floats");
  return builder.constant(Tensor::of({std::ssize(values)}, values));
}

Results filled(Call& call) {
  const Var value = call.has("value") ? reshape(tensor_in(call, "value"), {}) : full(call.builder(), DType::F32, {}, 0);
  return broadcast_to(value, fixed_shape(call, 0));
}

Results range(Call& call) {
  call.ignore({"stash_type"});
  const double steps = std::ceil((call.fixed_real(1) - call.fixed_real(0)) / call.fixed_real(2));
  if (!(std::abs(steps) <= static_cast<double>(kMostElements))) fail("has no end, or is too long");
  const Var numbers = counting(call.builder(), std::max<int64_t>(std::llround(steps), 0), 0, 1);
  return cast(numbers, call.input(0).dtype()) * reshape(call.input(2), {}) + reshape(call.input(0), {});
}

Results eye_like(Call& call) {
  const Var x = call.input(0, 2);
  const Var offsets = counting(call.builder(), x.size(1), 1, 2) - counting(call.builder(), x.size(0), 0, 2);
  const Var diagonal = call.builder().constant(Tensor::of({}, Ints{call.integer("k", 0)}));
  return cast(apply(kEqual, offsets, diagonal), working_dtype(type_named(call, "dtype", call.value(0).type)));
}

/// As for a .pt2, a cast to a narrower float does not round: the model is taken to mean float32.
Var cast_to(Call& call, ElementType type) {
  call.ignore({"saturate", "round_mode"});
  call.set_result_type(type);
  const DType dtype = working_dtype(type);
  if (type != element_type_of(dtype_for(type)) && type != call.value(0).type)
    fail("hexcast lacks a cast to {}", name_of(type));
  return dtype == DType::Bool ? to_bool(call.input(0)) : cast(call.input(0), dtype);
}

Results bit_cast(Call& call) {
  const ElementType from = call.value(0).type;
  const ElementType to = type_named(call, "to");
  const Var x = call.input(0);
  if (bits_of(from) != bits_of(to) || element_type_of(dtype_for(from)) != from || element_type_of(dtype_for(to)) != to)
    fail("hexcast lacks this op from {} to {}", name_of(from), name_of(to));
  if (!is_float(x.dtype()) && !is_float(dtype_for(to))) return cast(x, dtype_for(to));
  if (x.depends_on_input() || from == ElementType::Double || to == ElementType::Double)
    fail("reads the bits of a float, which the NPU cannot");
  const Tensor bits = call.fixed(0).to(dtype_for(from));
  return call.builder().constant(Tensor(dtype_for(to), x.shape(), bits.bytes()).to(working_dtype(to)));
}

/// Hann's, Hamming's and Blackman's windows are sums of cosines.
Results cosine_window(Call& call) {
  std::array<double, 3> weights = {0.5, -0.5, 0};
  if (call.op_type() == "HammingWindow") {
    const bool is_older = call.opset() < 29;
    weights = {call.real("alpha", is_older ? 25.0 / 46 : 0.54), -call.real("beta", is_older ? 21.0 / 46 : 0.46), 0};
  }
  if (call.op_type() == "BlackmanWindow") weights = {0.42, -0.5, 0.08};
  const int64_t size = call.fixed_integer(0);
  const Var positions = to_float(counting(call.builder(), size, 0, 1));
  const Var angles =
      positions * (2 * std::numbers::pi / static_cast<double>(call.flag("periodic", true) ? size : size - 1));
  const Var window = apply(kCos, angles) * weights[1] + apply(kCos, angles * 2) * weights[2] + weights[0];
  return cast(window, working_dtype(type_named(call, "output_datatype", ElementType::Float)));
}

}  // namespace

Operators creation_operators() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", filled},
      {"Range", range},
      {"EyeLike", eye_like},
      {"Cast", [](Call& call) { return cast_to(call, type_named(call, "to")); }},
      {"CastLike", [](Call& call) { return cast_to(call, call.value(1).type); }},
      {"BitCast", bit_cast},
      {"HannWindow HammingWindow BlackmanWindow", cosine_window},
  };
}

}  // namespace hexcast::onnx
