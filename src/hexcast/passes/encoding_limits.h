#pragma once

#include "hexcast/ir/graph.h"

// The NPU's limits on encodings. The quantizer stays within them, and the compiler repairs models that do not.

namespace hexcast::passes {

/// The largest magnitude that a per-tensor encoding holds.
inline double reach_of(const ir::Encoding& encoding) { return std::max(-encoding.lowest(), encoding.highest()); }

/// Below this magnitude, fp16 has fewer than five bits of precision.
inline constexpr double kTinyHalf = 0x1p-20;

/// If their input stays within this magnitude, some of the NPU's 16-bit functions are less precise than in fp16.
inline constexpr double kNarrowRange = 0.5;

/// Returns the only output encoding on this grid in which the NPU computes the node correctly; empty if any will do.
inline std::optional<ir::Encoding> fixed_encoding(const ir::Node& node, const ir::Grid& grid, ir::Range input) {
  const auto levels = static_cast<float>(grid.max) + 1;
  if (node.applies(ir::kHardSigmoid)) return ir::Encoding{grid, {1 / levels}, {0}};
  if (node.applies(ir::kTanh) && grid == ir::kUnsigned16 && input.magnitude() >= kNarrowRange)
    return ir::Encoding{grid, {2 / levels}, {grid.max / 2 + 1}};
  return std::nullopt;
}

/// Below this input, a GELU or hardswish gives 0. The NPU's 16-bit GELU gives x / 4096 there instead, and the next
/// layer sums that error over all inactive channels.
inline constexpr double kLowestGated = -4.25;

/// The NPU's 16-bit softmax is wrong on scores with a finer scale.
inline constexpr float kFinestSoftmaxInput = 0x1p-18F;

inline bool is_gelu(const ir::Node& node) { return node.applies(ir::kGelu) || node.applies(ir::kGeluTanh); }
inline bool is_gate(const ir::Node& node) { return is_gelu(node) || node.applies(ir::kHardSwish); }

/// Returns the smallest safe weight scale. With 16-bit activations, a channel becomes garbage once input scale x weight
/// scale / output scale nears 2^-25. With 8-bit activations, that happens on older chips from about 2^-20. At this
/// floor, rounding the channel's weights still costs less than one step of the output.
inline double least_weight_scale(const ir::Encoding& input, const ir::Grid& weights, const ir::Encoding& output) {
  if (input.grid.bits() <= 8) return 0x1p-16 * output.scale() / input.scale();
  return (weights.bits() <= 8 ? 0x1p-22 : 0x1p-30) * output.scale() / input.scale();
}

}  // namespace hexcast::passes
