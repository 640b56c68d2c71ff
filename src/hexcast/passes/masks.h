#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::passes {

/// Attention masks add -inf, the lowest float or -10000 before a softmax. No encoding holds those values beside the
/// scores, and fp16 holds only -10000. But any value far enough below the scores has the same effect.
struct Masks {
  /// On the way to a softmax, a value below this threshold is taken to be a mask.
  static constexpr float kThreshold = -5000;

  /// For each value: whether it reaches a softmax only through sums, elementwise products, selects and moves.
  std::vector<bool> feeds_softmax;
  /// For each value: whether it feeds a softmax and can hold a mask's value, whatever the samples show.
  std::vector<bool> may_be_masked;
};

Masks find_masks(const ir::Graph& graph);

/// Whether a mask value in the node's input is still a mask value in its result.
bool carries_masks(const ir::Node& node);

/// Whether the node compares a graph input with minus infinity, as attention does with its mask. The NPU computes that
/// test correctly, except for a NaN.
bool tests_input_for_mask(const ir::Graph& graph, const ir::Node& node);

/// Whether the node tests for infinity or NaN. No encoding holds those, so a quantized test would find the largest
/// value instead. A constant of `limit` or more in magnitude counts as an infinity.
bool tests_for_special_values(const ir::Graph& graph, const ir::Node& node, float limit = 1e30F);

}  // namespace hexcast::passes
