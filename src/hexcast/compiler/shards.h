#pragma once

#include "hexcast/compiler/placement.h"

// A large model is cut into shards, as the compiler's memory grows with the weights of one context binary.

namespace hexcast::compiler {

uint64_t weight_bytes(const ir::Graph& graph, const ir::Node& node);

struct CutRules {
  /// The option that sets the number of parts, for the message if there are too many.
  std::string_view option = "num_sharding";
  /// Whether a part must begin with a layer or a norm, so that each layer stays with the ops that follow it.
  bool begins_with_layer = false;
};

/// Returns the tensors after which to cut, so that the parts have about equal weights and few bytes pass between them.
std::vector<std::string> choose_cuts(const ir::Graph& graph, const std::vector<Segment>& segments, int64_t part_count,
                                     CutRules rules = {});

/// Ends a segment on the NPU after each of the tensors.
std::vector<Segment> cut_into_shards(const ir::Graph& graph, const std::vector<Segment>& segments,
                                     const std::vector<std::string>& cuts);

}  // namespace hexcast::compiler
