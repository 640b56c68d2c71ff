// QuantizeLinear and DequantizeLinear become encodings, as PyTorch's quantize operators do. An op on integers
// (QOperator) is the float op between those two.

#include "hexcast/aten/ops/affine.h"
#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

using aten::Affine;

Var zero_point_or_0(Call& call, size_t position) {
  return call.has_input(position) ? call.floats(position) : full(call.builder(), DType::F32, {}, 0);
}

/// The mapping of a tensor of this shape. With a `block_size`, the parameters have the tensor's rank.
Affine affine_for(const Shape& shape, Var scales, Var zero_points, ElementType type, int64_t axis, int64_t block_size) {
  const auto [min, max] = range_of(type);
  Affine affine = {scales, zero_points, shape, min, max};
  if (element_count(scales.shape()) == 1 && element_count(zero_points.shape()) == 1) return affine;
  axis = resolve_axis(axis, std::ssize(shape));
  affine.block =
      block_size > 0 ? with_item(Shape(shape.size(), 1), axis, block_size) : aten::channel_block(shape, axis);
  if (block_size <= 0 || shape[axis] % block_size == 0) return affine;
  // The last block is shorter, so each element gets its own parameters.
  const Var blocks = apply(kFloorDiv, counting(scales.builder(), shape[axis], 0, 1), static_cast<double>(block_size));
  affine.block[axis] = 1;
  affine.scales = gather(scales, axis, blocks);
  if (zero_points.rank() > 0) affine.zero_points = gather(zero_points, axis, blocks);
  return affine;
}

/// Integers may have been moved since they were quantized, as by a reshape, a max pool or a table lookup. This returns
/// the same moves of the real values, or nothing if the integers have another source.
std::optional<Var> moved_reals(Call& call, Var levels, Affine affine, int depth = 0) {
  constexpr int kMostMoves = 32;
  affine.block = levels.shape();
  aten::DirectCalls& scope = call.scope().aten();
  if (scope.quantized_sources.contains(levels.id()) || (levels.is_constant() && !is_float(levels.dtype())))
    return affine.dequantize(levels, scope);
  const ir::Node* node = levels.producer();
  if (node == nullptr || depth == kMostMoves || node->outputs.size() > 1 || node->as<Pad>() != nullptr)
    return std::nullopt;
  const bool widens = node->as<Cast>() != nullptr && (is_float(levels.dtype()) || is_float(levels.operand(0).dtype()));
  if (!widens && flow_of(node->op) != Flow::Moves) return std::nullopt;
  Vars operands = levels.operands();
  const std::optional<Var> reals = moved_reals(call, operands[0], affine, depth + 1);
  if (!reals || widens) return reals;
  operands[0] = *reals;
  const std::shared_ptr<const Origin> current = call.builder().origin();
  call.builder().inherit_from(*node);
  const Var moved = call.builder().add(node->op, operands);
  call.builder().set_name(moved, levels.value().name);
  call.builder().set_origin(current);
  return moved;
}

Var dequantized(Call& call, size_t position, Var scales, Var zero_points, int64_t axis, int64_t block_size = 0) {
  const Var levels = call.input(position);
  // The integers of a dynamic quantization that was dropped are the floats themselves.
  if (is_float(levels.dtype())) return scales.scalar() == 1.0 ? levels : levels * scales;
  const Affine affine = affine_for(levels.shape(), scales, zero_points, call.value(position).type, axis, block_size);
  const std::optional<Var> moved = affine.block == levels.shape() ? moved_reals(call, levels, affine) : std::nullopt;
  const Var reals = moved ? *moved : affine.dequantize(levels, call.scope().aten());
  if (reals.is_constant()) call.builder().set_name(reals, levels.value().name);
  return reals;
}

/// Without a zero point, the integers have the type `usual`.
Var quantized(Call& call, Var x, size_t scale, ElementType usual, int64_t axis = 0, int64_t block_size = 0) {
  const ElementType type = call.has_input(scale + 1) ? call.value(scale + 1).type : usual;
  call.set_result_type(type);
  if (x.value().name.empty()) call.builder().set_name(x, call.node().outputs[0]);
  return affine_for(x.shape(), call.floats(scale), zero_point_or_0(call, scale + 1), type, axis, block_size)
      .quantize(x, call.scope().aten(), dtype_for(type));
}

Results quantize_linear(Call& call) {
  call.ignore({"saturate", "precision"});
  const ElementType named =
      call.flag("output_dtype") ? static_cast<ElementType>(call.positive("output_dtype")) : ElementType::Uint8;
  const int64_t block_size = call.flag("block_size") ? call.positive("block_size") : 0;
  return quantized(call, call.floats(0), 1, named, call.integer("axis", 1), block_size);
}

Results dequantize_linear(Call& call) {
  call.ignore({"output_dtype"});
  const int64_t block_size = call.flag("block_size") ? call.positive("block_size") : 0;
  return dequantized(call, 0, call.floats(1), zero_point_or_0(call, 2), call.integer("axis", 1), block_size);
}

/// Returns the levels, the scale and the zero point, all as floats.
Vars quantize_by_extremes(Var x) {
  const auto [low, high] = aten::block_extremes(x, x.shape());
  const Var step = reshape(apply(kDiv, high - low, UINT8_MAX), {});
  const Var scale = fill_where(step, logical_not(step), 1);
  const Var zero_point = apply(kRound, clamp(-reshape(low, {}) / scale, 0, UINT8_MAX));
  return {clamp(apply(kRound, x / scale) + zero_point, 0, UINT8_MAX), scale, zero_point};
}

/// Calibration takes the place of a dynamic quantization. The floats then stand for the integers, with a scale of 1,
/// which is right if only matmuls read them and the scale then multiplies their results.
Results dynamic_quantize(Call& call) {
  const auto is_read_only_by = [&](size_t output, std::string_view names) {
    const std::vector<std::string> allowed = split(names, ' ');
    const std::vector<std::string>& readers = call.scope().readers_of(call.node().outputs.at(output));
    const auto is_allowed = [&](const std::string& reader) { return std::ranges::count(allowed, reader) > 0; };
    return !readers.empty() && std::ranges::all_of(readers, is_allowed);
  };
  const Var x = call.input(0);
  if (call.scope().drops_dynamic_rounding() &&
      is_read_only_by(0, "MatMulInteger ConvInteger MatMulIntegerToFloat QAttention DequantizeLinear") &&
      is_read_only_by(1, "Mul MatMulIntegerToFloat QAttention DequantizeLinear"))
    return Vars{x, scalar_like(x, 1), full(call.builder(), DType::U8, {}, 0)};
  const Vars parts = quantize_by_extremes(x);
  return Vars{cast(parts[0], DType::U8), parts[1], cast(parts[2], DType::U8)};
}

/// Subtracts an operand's zero point, which may have one number for each index of `axis`.
Var centred(Call& call, size_t position, size_t zero_point, int64_t axis) {
  const Var x = call.floats(position);
  Var shift = zero_point_or_0(call, zero_point);
  if (shift.scalar() == 0.0) return x;
  if (shift.rank() == 1) shift = reshape(shift, with_item(Ints(x.rank(), 1), resolve_axis(axis, x.rank()), -1));
  return x - shift;
}

Var as_integer_result(Call& call, Var sums) { return is_float(call.input(0).dtype()) ? sums : cast(sums, DType::I32); }

Var scaled_product(Call& call, Var product, Var scales, size_t bias) {
  return call.has_input(bias) ? product * scales + call.input(bias) : product * scales;
}

Results dynamic_matmul(Call& call) {
  Var x = call.input(0);
  if (!call.scope().drops_dynamic_rounding()) {
    const Vars parts = quantize_by_extremes(x);
    x = (parts[0] - parts[2]) * parts[1];
  }
  return scaled_product(call, matmul(x, centred(call, 1, 3, -1)), call.input(2), 4);
}

/// An operand of a QOperator is followed by its scale and its zero point.
Var operand(Call& call, size_t position, int64_t axis = 0) {
  return dequantize_input(call, position, position + 1, position + 2, axis);
}

/// The bias of a layer has the product of its two operands' scales.
std::optional<Var> layer_bias(Call& call, size_t position, double factor = 1) {
  if (!call.has_input(position)) return std::nullopt;
  const Var scales = reshape(call.floats(1), {}) * reshape(call.floats(4), {-1}) * factor;
  return dequantized(call, position, scales, full(call.builder(), DType::F32, {}, 0), -1);
}

Var quantized_like_input(Call& call, Var x, size_t scale) { return quantized(call, x, scale, call.value(0).type); }

Results quantized_gemm(Call& call) {
  const Var a = operand(call, 0);
  const Var b = operand(call, 3, call.flag("transB") ? 0 : 1);
  if (b.rank() != 2) fail("needs weights of rank 2");
  const Var result = gemm(call, a, b, layer_bias(call, 6, call.real("alpha", 1)));
  return call.has_input(7) ? quantized_like_input(call, result, 7) : result;
}

Results quantized_pool(Call& call) {
  const bool is_channels_last = call.flag("channels_last");
  const Var x = is_channels_last ? move_axis(operand(call, 0), -1, 1) : operand(call, 0);
  const Var pooled = call.op_type() == "QLinearAveragePool" ? average_pool(call, x) : global_average_pool(x);
  return quantized_like_input(call, is_channels_last ? move_axis(pooled, 1, -1) : pooled, 3);
}

Results quantized_concat(Call& call) {
  Vars parts;
  for (size_t position = 2; position < call.input_count(); position += 3) parts.push_back(operand(call, position));
  return quantized(call, concat(parts, call.integer("axis")), 0, call.value(2).type);
}

}  // namespace

Var dequantize_input(Call& call, size_t levels, size_t scale, size_t zero_point, int64_t axis) {
  return dequantized(call, levels, call.floats(scale), zero_point_or_0(call, zero_point), axis);
}

Operators quantized_operators() {
  return {
      {"QuantizeLinear com.microsoft.QuantizeLinear", quantize_linear},
      {"DequantizeLinear com.microsoft.DequantizeLinear", dequantize_linear},

      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger",
       [](Call& call) { return as_integer_result(call, matmul(centred(call, 0, 2, -2), centred(call, 1, 3, -1))); }},
      {"ConvInteger",
       [](Call& call) {
         return as_integer_result(call, convolve(call, centred(call, 0, 2, 0), centred(call, 1, 3, 0), std::nullopt));
       }},
      {"com.microsoft.MatMulIntegerToFloat",
       [](Call& call) {
         const Var product = matmul(centred(call, 0, 4, -2), centred(call, 1, 5, -1));
         return scaled_product(call, product, call.input(2) * call.input(3), 6);
       }},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},

      {"QLinearConv com.microsoft.QLinearConv",
       [](Call& call) {
         return quantized_like_input(call, convolve(call, operand(call, 0), operand(call, 3), layer_bias(call, 8)), 6);
       }},
      {"QLinearMatMul",
       [](Call& call) { return quantized_like_input(call, matmul(operand(call, 0, -2), operand(call, 3, -1)), 6); }},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd",
       [](Call& call) { return quantized_like_input(call, operand(call, 0) + operand(call, 3), 6); }},
      {"com.microsoft.QLinearMul",
       [](Call& call) { return quantized_like_input(call, operand(call, 0) * operand(call, 3), 6); }},
      {"com.microsoft.QLinearSigmoid",
       [](Call& call) { return quantized_like_input(call, sigmoid(operand(call, 0)), 3); }},
      {"com.microsoft.QLinearLeakyRelu",
       [](Call& call) {
         return quantized_like_input(call, apply(kPrelu, operand(call, 0), call.real("alpha", 0.01)), 3);
       }},
      {"com.microsoft.QLinearSoftmax",
       [](Call& call) {
         return quantized_like_input(call, softmax_in_opset(call, operand(call, 0), call.integer("opset"), false), 3);
       }},
      {"com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool", quantized_pool},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearWhere",
       [](Call& call) {
         return quantized(call, where(call.input(0), operand(call, 1), operand(call, 4)), 7, call.value(1).type);
       }},
  };
}

}  // namespace hexcast::onnx
