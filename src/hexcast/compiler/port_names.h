#pragma once

#include "hexcast/ir/module.h"

namespace hexcast::compiler {

/// The names that a method's tensors have for a runtime that shows them to the user.
struct PortNames {
  /// A unique name for each value. An input has its own, and an output that a node computes has the user's.
  std::vector<std::string> of_values;
  /// The user's name for each output of the graph. The new value of an input or a buffer `x` is `x_next`.
  std::vector<std::string> of_outputs;
};

/// `graph` is the method's graph as it will run.
PortNames name_ports(const ir::Graph& graph, const ir::Method& method);

}  // namespace hexcast::compiler
