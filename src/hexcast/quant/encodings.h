#pragma once

#include <set>

#include "hexcast/quant/quantize.h"

namespace hexcast::quant {

/// The encodings of a graph's activations under one set of choices.
class Encodings {
 public:
  Encodings(const Calibrated& model, const Choices& choices);

  const Choice& choice(const ir::Node& node) const { return choices_[&node - graph_.nodes.data()]; }
  /// The grid on which a node reads and writes; empty for floats.
  std::optional<ir::Grid> grid_of(const ir::Node& node) const;
  /// The encoding in which a value's producer writes it; empty for floats.
  const std::optional<ir::Encoding>& own_encoding(ir::ValueId id) const { return own_encodings_[sharing_.source[id]]; }
  /// The encoding in which a reader on this grid gets the value.
  ir::Encoding on(ir::ValueId id, const ir::Grid& grid) const;
  /// The encoding for the second operand of a matmul or convolution, or for a layer norm's gain. With 16-bit
  /// activations, the NPU needs it to be symmetric.
  ir::Encoding as_second_operand(ir::Range range, const ir::Grid& grid) const;
  ir::Range range_of(ir::ValueId id, const ir::Grid& grid) const;

 private:
  ir::Encoding as_activation(ir::Range range, const ir::Grid& grid, double least_scale = 0) const;
  ir::Encoding fit(ir::ValueId source, const ir::Grid& grid) const;
  std::optional<ir::Grid> own_grid(ir::ValueId source) const;
  bool loses_little(ir::ValueId source, const ir::Node& join) const;
  void choose_own_encoding(ir::ValueId source);
  void keep_floats(const ir::Node& node, const FloatRegions& regions);
  bool handles_coordinates(const ir::Node& node) const;
  void undo_unsafe_cuts();

  const ir::Graph& graph_;
  const Options& options_;
  const Sharing& sharing_;
  const Ranges& ranges_;
  Choices choices_;
  ir::Uses uses_;

  /// These are indexed by source.
  std::map<ir::ValueId, ir::Range> fixed_ranges_;
  std::map<ir::ValueId, double> uncut_minimums_;
  std::vector<std::optional<ir::Encoding>> own_encodings_;
};

}  // namespace hexcast::quant
