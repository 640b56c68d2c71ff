#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::passes {

/// Attention masks add -inf, the lowest float or -10000 before a softmax. No encoding holds those beside the scores,
/// and fp16 holds only the last; but any value far enough below the scores does the same.
struct Masks {
  /// On the way to a softmax, a value below this is a mask's.
  static constexpr float kThreshold = -5000;

  /// For each value: whether it reaches a softmax through sums, products, choices and moves alone.
  std::vector<bool> feeds_softmax;
  /// For each value: whether it feeds a softmax and can hold a mask's value, whatever the samples show.
  std::vector<bool> may_be_masked;
};

Masks find_masks(const ir::Graph& graph);

/// Whether a mask in the node's input is still one in its result.
bool carries_masks(const ir::Node& node);

/// Whether the node asks where an input of the graph is minus infinity, as attention asks of its mask. The NPU can
/// answer that, but for a NaN.
bool tests_input_for_mask(const ir::Graph& graph, const ir::Node& node);

/// No encoding holds an infinity or NaN, so a quantized test for one would find the largest value instead.
/// A constant of `limit` or more in magnitude counts as an infinity.
bool tests_for_special_values(const ir::Graph& graph, const ir::Node& node, float limit = 1e30F);

}  // namespace hexcast::passes
