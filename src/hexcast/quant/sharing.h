#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/passes/cones.h"

namespace hexcast::quant {

/// Which tensors of a float graph share an encoding. All lists are indexed by value id.
struct Sharing {
  /// The value from which views, slices and other moves took this value's elements; otherwise the value itself.
  std::vector<ir::ValueId> source;
  /// For a source: the nodes that compute from it or from its moves.
  std::vector<std::vector<const ir::Node*>> consumers;
  /// For a source: the one node that computes from it or from its moves, if nothing else needs them.
  std::vector<const ir::Node*> sole_consumer;
  /// Whether a value's producer must see true floats, as a test for infinity must.
  std::vector<bool> stays_float;
  /// For a source: whether its scale must be a power of two, so that integers stay exact.
  std::vector<bool> keeps_whole_numbers;

  /// Whether a source takes the encoding of the clamp that consumes it, and so needs no range.
  bool is_clamped(ir::ValueId id) const {
    return sole_consumer[id] != nullptr && sole_consumer[id]->as<ir::Clamp>() != nullptr;
  }
};

/// The result of a move that is listed in `apart` becomes a source of its own.
Sharing find_sharing(const ir::Graph& graph, const passes::NodeSet& apart = {});

}  // namespace hexcast::quant
