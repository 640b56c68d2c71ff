#pragma once

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/chips.h"

// Each function gives an operand an encoding with which the NPU computes rightly.

namespace hexcast::compiler {

ir::Var converted(ir::Var x, const std::optional<ir::Encoding>& encoding);

ir::Range range_of(ir::Var x);

/// 16-bit weights that reach further than the NPU multiplies rightly get a slightly coarser scale.
ir::Var within_factor_limit(ir::Var weights);

/// For each channel, the least scale of the weights at which its bias fits the NPU's sums.
std::vector<float> scales_for_bias(ir::Var bias, const ir::Encoding& input);

/// `least` has one scale for all channels, or one for each.
ir::Var with_least_scales(ir::Var weights, const std::vector<float>& least);

/// In the mirror image of its encoding, so that nothing is rounded.
ir::Var negated(ir::Var constant);

ir::Var with_4_bits_or_more(ir::Var weights);

bool is_uniform_constant(ir::Var x);

/// Holds the value of a uniform constant exactly, and differs from `other`.
ir::Var in_own_encoding(ir::Var constant, const ir::Encoding& other);

/// With the scales of the sums that it is added to, unless 32 bits cannot hold it so.
ir::Var as_bias_by_channel(ir::Var bias, const ir::Encoding& input, const ir::Encoding& weights);

/// The second operand of a product with 16-bit activations must be symmetric, and narrow on older chips.
ir::Var as_factor(ir::Var x, const qnn::Chip& chip, passes::Workarounds workarounds);

/// A number that a quantized tensor is compared with, moved to the level of that tensor's encoding that gives the same
/// answers. It stays as it is if there is none.
ir::Var as_threshold(ir::Var x, const ir::BinaryFunction& comparison, const ir::Encoding& encoding);

ir::Encoding no_finer_at_16_bits(ir::Encoding encoding, float scale);

ir::Var as_gelu_input(ir::Var x);

}  // namespace hexcast::compiler
