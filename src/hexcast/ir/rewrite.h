#pragma once

#include <functional>

#include "hexcast/ir/compose.h"

namespace hexcast::ir {

/// The values that replace a node's outputs in the new graph. An empty replacement keeps the node.
struct Replacement {
  Replacement() = default;
  Replacement(Var output) : outputs{output} {}                // NOLINT(google-explicit-constructor)
  Replacement(Vars results) : outputs(std::move(results)) {}  // NOLINT(google-explicit-constructor)
  Vars outputs;
};

/// A rule takes a node of the old graph, and that node's inputs in the new graph.
using Rule = std::function<Replacement(const Node& node, const Vars& inputs)>;

/// Builds a new graph by applying the rule to each node in order. New nodes have the old node's origin, and a
/// replacement gets the old value's name and encoding. Dead code is removed.
Graph rewrite(const Graph& graph, const Rule& rule);

Graph without_dead_code(const Graph& graph);

/// Returns the graph with these values as the user's outputs.
Graph with_outputs(Graph graph, const std::vector<ValueId>& ids);

/// Adds the inputs and constants of `graph` to a builder. The result is indexed by old id, and empty for other values.
std::vector<std::optional<Var>> copy_sources(const Graph& graph, Builder& builder);

}  // namespace hexcast::ir
