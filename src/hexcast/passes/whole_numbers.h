#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::passes {

/// Up to this magnitude, fp16 holds every whole number.
inline constexpr double kLargestWholeHalf = 2048;

/// What is known of a tensor of whole numbers, whatever its dtype.
struct WholeNumbers {
  /// No element is larger in magnitude.
  double bound = 0;
  /// Whether the bound rests on a guess about an integer input.
  bool is_guess = false;
  /// Whether the tensor is a sum or a multiple of such inputs, which would overflow int32 if the guess were wrong.
  bool may_overflow = false;
};

/// Returns an entry for each value. It is set for integers,
/// and for floats that exact operations compute from integers and whole constants.
std::vector<std::optional<WholeNumbers>> find_whole_numbers(const ir::Graph& graph);

/// Returns, for each value, whether its floats reach a graph output unchanged, through moves and joins.
std::vector<bool> find_returned_floats(const ir::Graph& graph);

}  // namespace hexcast::passes
