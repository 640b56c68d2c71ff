#pragma once

#include <map>

#include "hexcast/engine/step.h"

namespace hexcast::engine {

/// Finds each float attention and fuses it into one step: its two matmuls, the scaling, mask and softmax between them,
/// and the transposes around them. The steps are keyed by their second matmul, and all their nodes are added to
/// `fused`.
std::map<const ir::Node*, Step> plan_attention(const ir::Graph& graph, const ir::Uses& uses,
                                               const std::set<std::string>& watched, std::set<const ir::Node*>& fused);

}  // namespace hexcast::engine
