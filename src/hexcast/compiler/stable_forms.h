#pragma once

#include "hexcast/passes/cones.h"
#include "hexcast/passes/npu_faults.h"

// Rewrites of several nodes that keep the NPU's results right for every input. They need explicit conversions.

namespace hexcast::compiler {

/// Along a longer axis than this, the NPU's argmax and top-k give wrong indices.
inline constexpr int64_t kLongestIndexAxis = 65535;

/// Returns a power of four, at most 1, that scales the sum of `count` ones into fp16's range.
double shrinking_for_sum(int64_t count);

/// Makes each short quantized cumulative sum a matmul, which rounds only once.
ir::Graph multiply_quantized_cumsums(const ir::Graph& graph);

/// Splits an argmax or a top-k into chunks if its axis is longer than `kLongestIndexAxis`.
ir::Graph search_in_chunks(const ir::Graph& graph);

/// In fp16, scales the terms of a norm or a variance so that their squares neither overflow nor vanish, and makes a
/// cumulative sum a matmul, which rounds only once. Returns nothing if the NPU runs no such node.
std::optional<ir::Graph> with_stable_sums(const ir::Graph& graph, const passes::NodeSet& on_cpu,
                                          passes::Workarounds workarounds);

}  // namespace hexcast::compiler
