#pragma once

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/chips.h"

// Each function gives an operand an encoding with which the NPU computes correctly.

namespace hexcast::compiler {

ir::Var converted(ir::Var x, const std::optional<ir::Encoding>& encoding);

ir::Range range_of(ir::Var x);

/// Gives 16-bit weights a slightly coarser scale if their grid goes higher than the NPU multiplies correctly.
ir::Var within_factor_limit(ir::Var weights);

/// Returns, for each channel, the smallest weight scale at which its bias fits the NPU's accumulator.
std::vector<float> scales_for_bias(ir::Var bias, const ir::Encoding& input);

/// Raises the weights' scales to at least `least`, which has one scale for all channels, or one for each.
ir::Var with_least_scales(ir::Var weights, const std::vector<float>& least);

/// Negates a constant and mirrors its encoding, so that nothing is rounded.
ir::Var negated(ir::Var constant);

ir::Var with_4_bits_or_more(ir::Var weights);

bool is_uniform_constant(ir::Var x);

/// Gives a uniform constant an encoding that holds its value exactly, and that differs from `other`.
ir::Var in_own_encoding(ir::Var constant, const ir::Encoding& other);

/// Whether the type is that of one sequence with 16 bits, and the axis that of its tokens.
bool is_token_axis_at_16_bits(const ir::Type& type, int64_t axis);

/// Returns an encoding for a constant of zeros, which Qualcomm's compiler then does not turn into padding.
ir::Encoding encoding_of_zeros(ir::Encoding other);

/// Gives a bias the accumulator's scale in each channel, or a coarser scale where 32 bits would not hold it.
ir::Var as_bias_by_channel(ir::Var bias, const ir::Encoding& input, const ir::Encoding& weights);

/// With 16-bit activations, the second operand of a matmul or convolution must be symmetric, and 8-bit on older chips.
ir::Var as_second_operand(ir::Var x, const qnn::Chip& chip, passes::Workarounds workarounds);

/// Moves a number that a quantized tensor is compared with to the level of that tensor's encoding that gives the same
/// results. The number stays as it is if there is no such level.
ir::Var as_threshold(ir::Var x, const ir::BinaryFunction& comparison, const ir::Encoding& encoding);

ir::Encoding no_finer_at_16_bits(ir::Encoding encoding, float scale);

ir::Var as_gelu_input(ir::Var x);

}  // namespace hexcast::compiler
