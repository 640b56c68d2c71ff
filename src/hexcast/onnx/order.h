#pragma once

#include <set>

#include "hexcast/formats/onnx/model.h"

namespace hexcast::onnx {

/// The names that a node reads: its inputs, and what its subgraphs take from outside.
std::vector<std::string> names_read_by(const Node& node);

/// Returns the nodes that the `wanted` values need, each after those that it reads from, and otherwise in the file's
/// order. The `given` values need no node. Fails on a cycle, and on a value that two nodes make.
std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string>& wanted,
                                      const std::set<std::string>& given = {});

std::vector<std::string> names_of(const std::vector<ValueInfo>& values);

/// A node without a name goes by that of its first output.
const std::string& name_of(const Node& node);

}  // namespace hexcast::onnx
