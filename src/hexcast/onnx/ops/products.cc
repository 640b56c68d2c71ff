#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

Results plain_matmul(Call& call) {
  return cast(multiply_matrices(call.floats(0), call.floats(1)), call.input(0).dtype());
}

Results fused_matmul(Call& call) {
  const auto operand = [&](size_t position, std::string_view name) {
    Var x = call.input(position);
    if (call.flag(format("transBatch{}", name))) x = move_axis(x, 0, -2);
    return call.flag(format("trans{}", name)) && x.rank() > 1 ? swap_axes(x, -1, -2) : x;
  };
  const Var a = operand(0, "A");
  const Var b = operand(1, "B");
  const double alpha = call.real("alpha", 1);
  return b.depends_on_input() ? multiply_matrices(a * alpha, b) : matmul(a, b) * alpha;
}

Results fused_gemm(Call& call) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (call.has(name)) parameters.push_back(static_cast<float>(call.real(name, 0)));
  }
  return activate(call.text("activation"), gemm(call, call.input(0), call.input(1, 2), call.maybe_input(2)),
                  parameters);
}

Results grouped_matmul(Call& call) {
  const Var groups = call.input(2, 2);
  Var weights = gather(call.input(1, 3), 0, groups);
  if (call.flag("transB")) weights = swap_axes(weights, -1, -2);
  const Var result = squeeze(matmul(unsqueeze(unsqueeze(call.input(0, 2), 1), 1), weights), 2);
  return call.has_input(3) ? result + gather(call.input(3, 2), 0, groups) : result;
}

Results einsum(Call& call) {
  const Var result = call.aten("aten.einsum", {{"equation", call.text("equation")}, {"tensors", call.all_inputs()}});
  return cast(result, call.input(0).dtype());
}

/// Returns `rows` x `columns` levels of a few bits each. Each row begins at a byte's border.
Tensor unpack_rows(const Tensor& packed, int bits, int64_t rows, int64_t columns) {
  if (size_of(packed.dtype()) != 1 || packed.size() != rows * divide_up(columns * bits, 8))
    fail("its packed weights or zero points do not fit its sizes");
  const int64_t stored = packed.size() / rows * (8 / bits);
  const Tensor all = unpack(packed.bytes(), bits, false, {rows, stored});
  return Tensor::from_view(DType::U8, all.bytes(), {rows, columns}, {stored, 1}, 0);
}

int packed_bits(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("has weights of {} bits, and hexcast knows 2, 4 and 8", bits);
  return static_cast<int>(bits);
}

/// Dequantizes levels [rows, at least `columns`], which have a scale and a zero point for each block of a row.
Var dequantize_rows(Call& call, const Tensor& levels, int64_t columns, int bits, int default_zero_point) {
  const int64_t rows = levels.shape()[0];
  const int64_t block_size = call.positive("block_size");
  const int64_t blocks = divide_up(columns, block_size);
  const std::vector<float> scales = call.fixed(2).to_vector<float>();
  if (std::ssize(scales) != rows * blocks) fail("its scales do not fit its sizes");
  std::vector<float> zero_points(scales.size(), static_cast<float>(default_zero_point));
  if (call.has_input(3)) {
    const Tensor given = call.fixed(3);
    const bool is_packed = call.value(3).type == ElementType::Uint8;
    zero_points = (is_packed ? unpack_rows(given, bits, rows, blocks) : given).to_vector<float>();
    if (zero_points.size() != scales.size()) fail("its zero points do not fit its sizes");
  }
  Tensor weights =
      Tensor::from_view(levels.dtype(), levels.bytes(), {rows, columns}, {levels.shape()[1], 1}, 0).to(DType::F32);
  const std::span<float> values = weights.mutable_values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t block = i / columns * blocks + i % columns / block_size;
    values[i] = (values[i] - zero_points[block]) * scales[block];
  }
  return call.builder().constant(weights, call.node().inputs[call.op_type() == "MatMulNBits" ? 1 : 0]);
}

/// The NPU has no free scale for each block, so the weights become floats, and are quantized anew.
Results matmul_with_packed_weights(Call& call) {
  call.ignore({"accuracy_level"});
  if (call.flag("weight_prepacked")) fail("its weights are laid out for one GPU; export them without that");
  const int bits = packed_bits(call);
  const int64_t columns = call.positive("K");
  const Tensor levels =
      unpack_rows(call.fixed(1), bits, call.positive("N"), round_up(columns, call.positive("block_size")));
  return linear(call.input(0), dequantize_rows(call, levels, columns, bits, 1 << (bits - 1)), call.maybe_input(5));
}

Results gather_packed_rows(Call& call) {
  const int bits = packed_bits(call);
  const Shape stored = call.input(0, 2).shape();
  if (resolve_axis(call.integer("gather_axis", 0), 2) != 0 || resolve_axis(call.integer("quantize_axis", 1), 2) != 1 ||
      element_count(stored) == 0)
    fail("hexcast knows this op only for a table of rows, whose blocks lie along each row");
  const bool is_packed = call.value(0).type == ElementType::Uint8;
  const int64_t columns = is_packed ? stored[1] * (8 / bits) : stored[1];
  const Tensor levels = is_packed ? unpack_rows(call.fixed(0), bits, stored[0], columns) : call.fixed(0);
  const Var table = dequantize_rows(call, levels, columns, bits, is_packed ? 1 << (bits - 1) : 0);
  return gather(table, 0, from_zero(call.input(1), stored[0]));
}

}  // namespace

Var gemm(Call& call, Var a, Var b, std::optional<Var> c) {
  if (call.flag("transA") && a.rank() > 1) a = swap_axes(a, -1, -2);
  const Var weights = call.flag("transB") ? b : swap_axes(b, 0, 1);
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  if (beta == 0) c.reset();
  if (alpha == 1 && beta == 1 && c && c->shape() == Shape{weights.size(0)}) return linear(a, weights, c);
  const Var product = linear(a, weights, std::nullopt) * alpha;
  return c ? product + *c * beta : product;
}

Operators product_operators() {
  return {
      {"MatMul", plain_matmul},
      {"Gemm", [](Call& call) { return gemm(call, call.input(0), call.input(1, 2), call.maybe_input(2)); }},
      {"GroupedMatMul", grouped_matmul},
      {"Einsum", einsum},
      {"com.microsoft.FusedMatMul com.microsoft.TransposeMatMul", fused_matmul},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.GemmFastGelu",
       [](Call& call) {
         const Var product = matmul(call.input(0), call.input(1));
         return apply(kGeluTanh, call.has_input(2) ? product + call.input(2) : product);
       }},
      {"com.microsoft.MatMulNBits", matmul_with_packed_weights},
      {"com.microsoft.GatherBlockQuantized", gather_packed_rows},
  };
}

}  // namespace hexcast::onnx
