#pragma once

#include <functional>
#include <set>

#include "hexcast/ir/graph.h"

// What a value is computed from.

namespace hexcast::passes {

using NodeSet = std::set<const ir::Node*>;

/// The producers of a value, of their inputs and so on, for as long as `includes` holds of the value that they make.
NodeSet cone_of(const ir::Uses& uses, ir::ValueId id, const std::function<bool(ir::ValueId)>& includes);

/// For each value: the most convolutions and linear layers on any path from an input to it.
std::vector<int> count_layers_before(const ir::Graph& graph);

/// The value that this one is a reshape, a transpose or a tile of; else itself.
ir::ValueId unmoved(const ir::Uses& uses, ir::ValueId id);

inline bool is_plain_float(const ir::Type& type) { return type.dtype == DType::F32 && !type.encoding; }

}  // namespace hexcast::passes
