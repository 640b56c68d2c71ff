// The quantize, dequantize and fake-quantize operators of PT2E, of QAT and of torchao.
// passes/absorb_quantization.cc then moves their encodings onto the ops that compute.

#include "hexcast/aten/ops/affine.h"
#include "hexcast/base/progress.h"

namespace hexcast::aten {
namespace {

Var first_given(Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.has(name) && element_count(call.tensor(name).shape()) > 0) return call.floats(name);
  }
  return full(call.builder(), DType::F32, {}, 0);
}

/// Returns the range of the quantized integers. torchao may leave it out, and then the integer dtype decides it.
std::pair<int64_t, int64_t> level_range(Call& call) {
  std::string_view name = "dtype";
  for (const std::string_view each : {"output_dtype", "input_dtype", "target_dtype"}) {
    if (call.has(each)) name = each;
  }
  if (call.has("quant_min") && call.has("quant_max")) return {call.integer("quant_min"), call.integer("quant_max")};
  const torch::Argument& type = call.get(name);
  const auto dtype = static_cast<DType>(type.integer);
  if (type.kind != torch::Argument::Kind::DType || is_float(dtype) || size_of(dtype) > 4)
    fail("quantizes to a dtype that hexcast lacks; use 8 or 16-bit integers");
  const int64_t count = int64_t{1} << (8 * size_of(dtype));
  const int64_t least = dtype == DType::U8 || dtype == DType::U16 ? 0 : -count / 2;
  return {call.integer("quant_min", least), call.integer("quant_max", least + count - 1)};
}

Shape block_of(Call& call) {
  const Shape& shape = call.self().shape();
  if (call.has("block_size")) return call.integers("block_size");
  if (call.has("axis")) return channel_block(shape, call.axis("axis"));
  const bool has_groups = call.name().ends_with("_group");
  if (shape.empty() || !(has_groups || call.name().find("per_token") != std::string::npos)) return shape;
  const int64_t length = has_groups ? std::min(call.integer("group_size", 128), shape.back()) : shape.back();
  return joined(Shape(shape.size() - 1, 1), {length});
}

Affine affine_of(Call& call) {
  call.ignore({"out_dtype", "grad_factor"});
  const auto [min, max] = level_range(call);
  return {first_given(call, {"scale", "scales"}),
          first_given(call, {"zero_point", "zero_points"}),
          block_of(call),
          min,
          max,
          call.name().ends_with("_group") || call.name().ends_with("_token")};
}

bool is_switched_on(Call& call, std::string_view name) { return call.real(name, 1) != 0; }

Results fake_quantize(Call& call) {
  Affine affine = affine_of(call);
  if (call.name().starts_with("_fake_quantize_learnable")) {
    affine.zero_points =
        clamp(apply(kRound, affine.zero_points), static_cast<double>(affine.min), static_cast<double>(affine.max));
  } else {
    affine.shifts_first = call.has_tensor("zero_point") && is_float(call.tensor("zero_point").dtype());
  }
  return is_switched_on(call, "fake_quant_enabled") ? affine.round_trip(call.self(), call.scope()) : call.self();
}

/// Converts every form of choose_qparams, which computes a scale and a zero point from the extremes of each block.
Results choose_parameters(Call& call) {
  const std::string& name = call.name();
  const Shape block = block_of(call);
  const auto [low, high] = block_extremes(call.self(), block);
  const Var magnitude = apply(kMax, -low, high);
  if (name.ends_with("per_token")) {
    const Var scales = apply(kDiv, clamp(magnitude, 1e-5, kInfinity), INT8_MAX);
    return Vars{scales, full(call.builder(), DType::F32, scales.shape(), 0)};
  }
  const bool is_torchao = name.starts_with("torchao");
  const bool per_token = name.find("per_token") != std::string::npos;
  const auto range = per_token ? std::pair<int64_t, int64_t>(INT8_MIN, INT8_MAX) : level_range(call);
  const auto min = static_cast<double>(range.first);
  const auto max = static_cast<double>(range.second);
  const std::string mapping = call.text("mapping_type", name.ends_with("_symmetric") ? "SYMMETRIC" : "ASYMMETRIC");
  using Limits = std::numeric_limits<float>;
  const double least = call.real("eps", per_token ? Limits::epsilon() : Limits::min());

  Var scales = apply(kDiv, high - low, max - min);
  if (mapping == "SYMMETRIC") scales = apply(kDiv, magnitude, (max - min) / 2);
  if (mapping == "SYMMETRIC_NO_CLIPPING_ERR") scales = apply(kMax, apply(kDiv, low, min), apply(kDiv, high, max));
  scales = clamp(scales, least, kInfinity);
  const double middle = is_torchao ? std::trunc((max + min + 1) / 2) : (min < 0 ? 0 : 128);
  const Var zero_points = mapping == "ASYMMETRIC" ? clamp(min - apply(kRound, low / scales), min, max)
                                                  : full(call.builder(), DType::F32, scales.shape(), middle);

  call.ignore({"scale_dtype", "zero_point_dtype"});
  Shape shape = scales.shape();
  if (!per_token && !is_torchao) shape = {1};
  if (is_torchao && !call.flag("keepdim")) {
    shape.clear();
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (scales.shape()[axis] > 1 || block[axis] == 1) shape.push_back(scales.shape()[axis]);
    }
  }
  return Vars{reshape(scales, shape), reshape(zero_points, shape)};
}

/// The scales and zero points that PyTorch's fused fake quantizer takes from an observed range.
std::pair<Var, Var> fit_observed_range(Var low, Var high, double min, double max, bool is_symmetric) {
  constexpr double kLeastScale = 6.1e-5;
  constexpr double kScaleOfZeros = 0.1;
  const Var has_both_signs = apply(kAnd, apply(kLess, low, 0), apply(kGreater, high, 0));
  low = clamp(low, -kInfinity, 0);
  Var fitted = apply(kDiv, relu(high) - low, max - min);
  if (is_symmetric) {
    const double reach = std::floor((max - min) / 2);
    const Var step = apply(kMax, apply(kDiv, low, -reach - 1), apply(kDiv, high, reach));
    fitted = where(has_both_signs, apply(kDiv, step * reach + step * (reach + 1), max - min), fitted);
  }
  fitted = fill_where(fitted, logical_not(fitted), kScaleOfZeros);
  Var zero_points = min - low / fitted;
  if (is_symmetric) zero_points = fill_where(zero_points, has_both_signs, (min + max) / 2);
  return {clamp(fitted, kLeastScale, kInfinity), apply(kRound, clamp(zero_points, min, max))};
}

/// Returns one end of an observer's range after the observer has seen a tensor. If the end does not move, as for a
/// weight, the same Var is returned, so that it needs no state.
Var moved_towards(Var end, Var seen, double rate) {
  const Var moved = end + (reshape(seen, end.shape()) - end) * rate;
  const std::optional<Tensor> before = try_evaluate(end);
  const std::optional<Tensor> after = try_evaluate(moved);
  return before && after && std::ranges::equal(before->values<float>(), after->values<float>()) ? end : moved;
}

Results observe_and_fake_quantize(Call& call) {
  const Var x = call.self();
  const int64_t axis = call.integer("ch_axis");
  const bool per_channel = call.flag("per_row_fake_quant");
  const Shape block = per_channel ? channel_block(x.shape(), resolve_axis(axis, x.rank())) : x.shape();
  Var low = call.tensor("running_min");
  Var high = call.tensor("running_max");
  const bool observes = is_switched_on(call, "observer_on");
  const bool quantizes = is_switched_on(call, "fake_quant_on");
  const std::optional<Tensor> known = try_evaluate(low);
  if (quantizes && known && (known->size() == 0 || !std::isfinite(known->values<float>()[0])))
    fail("its observer has seen no data; run the model on samples before exporting it");

  const double rate = call.real("averaging_const");
  if (observes && quantizes) {
    Ints others = sequence(0, x.rank());
    if (per_channel) std::erase(others, resolve_axis(axis, x.rank()));
    low = moved_towards(low, reduce(Reduce::Kind::Min, x, others), rate);
    high = moved_towards(high, reduce(Reduce::Kind::Max, x, others), rate);
    if (x.depends_on_input()) {
      warn(
          "the model's fake quantizers still observe, so their scales change with each call, and the NPU computes in "
          "fp16; for integers, export after model.apply(torch.ao.quantization.disable_observer)");
    }
  }
  const int64_t min = call.integer("quant_min");
  const int64_t max = call.integer("quant_max");
  const bool is_symmetric = call.flag("symmetric_quant");
  Var result = x;
  if (quantizes) {
    const auto [scales, zero_points] =
        fit_observed_range(low, high, static_cast<double>(min), static_cast<double>(max), is_symmetric);
    result = Affine{scales, zero_points, block, min, max}.round_trip(x, call.scope());
  }
  // The scale and the zero point follow from the range at each call, so the buffers that keep them need not change.
  const Vars kept = {call.tensor("scale"), call.tensor("zero_point")};
  if (call.name().ends_with("_functional")) {
    // The mask serves only the backward pass.
    return Vars{result, broadcast_to(scalar_like(x, 1), x.shape()), low, high, kept[0], kept[1]};
  }
  call.scope().write(call.get("running_min").text, low);
  call.scope().write(call.get("running_max").text, high);
  return result;
}

}  // namespace

Operators quantized_operators() {
  return {
      {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel "
       "quantized_decomposed.quantize_per_channel_group quantized_decomposed.quantize_per_token "
       "torchao.quantize_affine",
       [](Call& call) { return affine_of(call).quantize(call.self(), call.scope(), call.result_type()); }},
      {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel "
       "quantized_decomposed.dequantize_per_channel_group quantized_decomposed.dequantize_per_token "
       "torchao.dequantize_affine",
       [](Call& call) { return affine_of(call).dequantize(call.self(), call.scope()); }},
      {"quantized_decomposed.choose_qparams quantized_decomposed.choose_qparams_symmetric "
       "quantized_decomposed.choose_qparams_per_token quantized_decomposed.choose_qparams_per_token_asymmetric "
       "quantized_decomposed._choose_qparams_per_token_asymmetric_impl torchao.choose_qparams_affine",
       choose_parameters},
      {"quantized_decomposed.convert_element_type", [](Call& call) { return call.self(); }},
      {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
       "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams fake_quantize_per_channel_affine "
       "fake_quantize_per_channel_affine_cachemask _fake_quantize_learnable_per_tensor_affine "
       "_fake_quantize_learnable_per_channel_affine quantized_decomposed.fake_quant_per_channel",
       fake_quantize},
      {"fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper _fused_moving_avg_obs_fq_helper_functional",
       observe_and_fake_quantize},
  };
}

}  // namespace hexcast::aten
