#pragma once

#include <map>

#include "hexcast/engine/step.h"

namespace hexcast::engine {

/// Finds attention in floats, and makes one step of each: its two products, the factor, mask and softmax between them,
/// and the transposes around them. The steps are listed by their last product; `fused` gains all their nodes.
std::map<const ir::Node*, Step> plan_attention(const ir::Graph& graph, const ir::Uses& uses,
                                               const std::set<std::string>& watched, std::set<const ir::Node*>& fused);

}  // namespace hexcast::engine
