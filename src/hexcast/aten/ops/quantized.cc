// Quantize and dequantize pairs become encodings. passes/encodings.h then moves these onto the ops that compute.

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

/// The storage is the narrowest that holds the range: ExecuTorch keeps 16-bit values in int32 tensors.
Grid grid_of(Call& call) {
  const int64_t min = call.integer("quant_min");
  const int64_t max = call.integer("quant_max");
  if (min >= max || min < INT32_MIN || max > INT32_MAX) fail("has the range {} to {}", min, max);
  DType storage = DType::I32;
  if (min >= INT16_MIN && max <= INT16_MAX) storage = min >= INT8_MIN && max <= INT8_MAX ? DType::I8 : DType::I16;
  if (min >= 0 && max <= UINT16_MAX) storage = max <= UINT8_MAX ? DType::U8 : DType::U16;
  return {storage, static_cast<int32_t>(min), static_cast<int32_t>(max)};
}

Tensor fixed_values(Call& call, std::string_view name) {
  const std::optional<Tensor> values = try_evaluate(call.tensor(name));
  if (!values) fail("is quantized dynamically, which the NPU cannot run; quantize the float model with hexcast");
  return *values;
}

Encoding encoding_of(Call& call) {
  call.ignore({"out_dtype"});
  const bool per_channel = call.has("axis");
  Encoding encoding = {grid_of(call), fixed_values(call, per_channel ? "scales" : "scale").to_vector<float>(), {}};
  const std::string_view zero_points = per_channel ? "zero_points" : "zero_point";
  encoding.zero_points.assign(encoding.scales.size(), 0);
  if (call.has(zero_points)) encoding.zero_points = fixed_values(call, zero_points).to_vector<int32_t>();
  if (per_channel) encoding.axis = call.axis("axis");
  const auto count = static_cast<size_t>(per_channel ? call.self().size(*encoding.axis) : 1);
  if (encoding.scales.size() != count || encoding.zero_points.size() != count) fail("has the wrong number of scales");
  if (!std::ranges::all_of(encoding.scales, [](float scale) { return scale > 0; }))
    fail("has a scale that is not positive");
  return encoding;
}

Results quantize_tensor(Call& call) {
  const Encoding encoding = encoding_of(call);
  if (const std::optional<Tensor> reals = try_evaluate(call.self()))
    return call.builder().constant(quantize(*reals, encoding));
  if (encoding.axis) fail("quantizes an activation per channel, which the NPU cannot run");
  const Var quantized = requantize(call.self(), encoding);
  // Only a reader other than a dequantize keeps these nodes alive.
  const Var integers =
      cast(apply(kRound, apply(kDiv, quantized, encoding.scale())) + encoding.zero_point(), call.result_type());
  call.scope().quantized_sources.emplace(integers.id(), quantized);
  return integers;
}

Results dequantize_tensor(Call& call) {
  const Encoding encoding = encoding_of(call);
  const Var integers = call.self();
  const auto source = call.scope().quantized_sources.find(integers.id());
  if (source != call.scope().quantized_sources.end() && source->second.encoding() == encoding) return source->second;
  if (const std::optional<Tensor> data = try_evaluate(integers)) {
    return call.builder().add_value({"", {DType::F32, data->shape(), encoding}, data->to(encoding.grid.storage)});
  }
  if (encoding.axis) fail("dequantizes an activation per channel, which the NPU cannot run");
  return requantize((to_float(integers) - encoding.zero_point()) * encoding.scale(), encoding);
}

}  // namespace

Operators quantized_operators() {
  return {
      {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel", quantize_tensor},
      {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel", dequantize_tensor},
  };
}

}  // namespace hexcast::aten
