#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::analysis {

/// Up to this many columns or channels may each be a quantity of its own, in an output of any rank.
inline constexpr int64_t kFewColumns = 32;

/// An output whose rows along `axis` are chosen by a top-k. Near ties reorder them, so they are judged as a set.
struct TopKRows {
  /// Outputs that follow the same top-k have the same number.
  size_t top_k = 0;
  int64_t axis = 0;
};

/// What the graph tells of how an output must be judged.
struct OutputTraits {
  /// For each element, a label for its part of the output's final cat and for its column. The tensor may be empty.
  Tensor labels = {};
  /// A few columns or channels may be quantities of their own, such as a price and a rate.
  size_t column_count = 0;
  /// A sigmoid or a softmax has no outliers, and its tiny values need no relative precision.
  bool is_probability = false;
  /// Bytes that are rounded from floats, such as an image's, are judged as those floats.
  bool is_pixels = false;
  std::optional<TopKRows> rows = std::nullopt;

  /// An element that is not judged in a column has `column_count` for its column.
  size_t label_for(size_t part, size_t column) const { return part * (column_count + 1) + column; }
  size_t part_of(size_t label) const { return label / (column_count + 1); }
  size_t column_of(size_t label) const { return label % (column_count + 1); }
};

/// Returns the traits of each of the user's outputs of a simplified graph.
std::vector<OutputTraits> traits_of_outputs(const ir::Graph& graph);

}  // namespace hexcast::analysis
