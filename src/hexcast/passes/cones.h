#pragma once

#include <functional>
#include <set>

#include "hexcast/ir/graph.h"

// Helpers that find the nodes from which a value is computed.

namespace hexcast::passes {

using NodeSet = std::set<const ir::Node*>;

/// Returns the producer of a value, the producers of its inputs, and so on. It stops at values that `includes` rejects.
NodeSet cone_of(const ir::Uses& uses, ir::ValueId id, const std::function<bool(ir::ValueId)>& includes);

/// Returns, for each value, the most convolutions and linear layers on any path from an input to it.
std::vector<int> count_layers_before(const ir::Graph& graph);

/// Follows a value back through reshapes, transposes and tiles, and returns the value that they started from.
ir::ValueId unmoved(const ir::Uses& uses, ir::ValueId id);

inline bool is_plain_float(const ir::Type& type) { return type.dtype == DType::F32 && !type.encoding; }

}  // namespace hexcast::passes
