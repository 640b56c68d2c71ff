#pragma once

#include "hexcast/compiler/placement.h"

// A large model is cut into shards, as the compiler's memory grows with the weights of one context binary.

namespace hexcast::compiler {

uint64_t weight_bytes(const ir::Graph& graph, const ir::Node& node);

/// Returns the tensors after which to cut, so that shards have about equal weights and few bytes pass between them.
std::vector<std::string> choose_cuts(const ir::Graph& graph, const std::vector<Segment>& segments, int64_t shard_count,
                                     std::string_view option = "num_sharding");

/// Ends a segment on the NPU after each of the tensors.
std::vector<Segment> cut_into_shards(const ir::Graph& graph, const std::vector<Segment>& segments,
                                     const std::vector<std::string>& cuts);

}  // namespace hexcast::compiler
