#pragma once

#include "hexcast/aten/ops/common.h"
#include "hexcast/onnx/operators.h"

// Helpers that several families of converters share.

namespace hexcast::onnx {

// Converters are written in the IR's vocabulary. Where both have a name, such as Node, ONNX's own is meant.
using namespace ir;  // NOLINT(google-build-using-namespace)
using aten::abs, aten::exp, aten::log, aten::relu, aten::sigmoid, aten::sqrt, aten::tanh;
using aten::fill_where, aten::logical_not, aten::per_channel, aten::power, aten::softmax, aten::to_bool, aten::to_float;

/// Resolves axes that may count from the end. Fails on one that is out of range or listed twice.
Ints resolve_axes(Ints axes, int64_t rank);

/// Fails if a table with so many entries would be too large to make at import.
void require_table(const Shape& entries);
void require_steps(int64_t count);

/// Reads a list of sizes, none of which is negative.
Shape fixed_shape(Call& call, size_t position);

/// Returns 0, 1, ... along one axis of a tensor of this rank.
Var counting(Builder& builder, int64_t count, int64_t axis, int64_t rank);

/// Fails unless the sizes add up to that of the axis.
Vars split_by(Var x, int64_t axis, const Ints& sizes);

/// Reverses the first steps of each sequence, as many as its length says.
Var reversed_within(Var x, int64_t time_axis, int64_t batch_axis, Var lengths);

/// Resolves indices that count from the end.
Var from_zero(Var indices, int64_t size);

/// Computes a cumulative result along an axis with one of ATen's operators, such as "aten.cumsum".
Var accumulate(Call& call, const std::string& target, Var x, int64_t axis);

/// Applies an activation that a fused op names, such as "Relu". Missing parameters take ONNX's defaults.
Var activate(const std::string& name, Var x, const std::vector<float>& parameters = {});

/// The matmul of ONNX, with the forms of attention that exporters write brought into that of a .pt2.
Var multiply_matrices(Var a, Var b);

/// alpha * a * b + beta * c, with the call's attributes.
Var gemm(Call& call, Var a, Var b, std::optional<Var> c);
Var convolve(Call& call, Var x, Var weights, std::optional<Var> bias);
Var average_pool(Call& call, Var x);
Var global_average_pool(Var x);
/// Before opset 13, a softmax covers all axes from its own on.
Var softmax_in_opset(Call& call, Var x, int64_t opset, bool is_log);

/// Normalizes the axes from `axis` on.
Var layer_norm(Var x, int64_t axis, Var gain, std::optional<Var> bias, double epsilon);

/// Returns the real values of integers. The scale and the zero point are one number, or one for each index of `axis`.
Var dequantize_input(Call& call, size_t levels, size_t scale, size_t zero_point, int64_t axis = 0);

}  // namespace hexcast::onnx
