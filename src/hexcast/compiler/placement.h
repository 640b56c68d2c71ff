#pragma once

#include <map>

#include "hexcast/compiler/forms.h"
#include "hexcast/compiler/port_names.h"
#include "hexcast/compiler/runtime_rules.h"
#include "hexcast/compiler/toolchain.h"

namespace hexcast::compiler {

/// The graph as it will run, and where each node runs.
struct Placement {
  ir::Graph graph;
  /// The reason why the NPU cannot run a node, keyed by the node's position.
  std::map<size_t, std::string> on_cpu;
  /// The nodes of a quantized graph that the NPU computes in fp16, although no recipe asked for that.
  NodeNotes in_fp16;
  const RuntimeRules* runtime = nullptr;
  /// Empty unless the runtime keeps names, and the graph is that of a whole method.
  PortNames names = {};
};

/// Takes a legalized graph, chooses layouts, and asks Qualcomm's validator about every node. A refused node is tried in
/// floats, and otherwise goes to the CPU.
Placement place(const ir::Graph& graph, const qnn::Chip& chip, const RuntimeRules& runtime, Toolchain& toolchain,
                const Form& form = {});

/// A run of nodes on one processor.
struct Segment {
  bool on_cpu;
  std::vector<const ir::Node*> nodes = {};
  /// The inputs do not include constants.
  std::vector<ir::ValueId> inputs = {};
  std::vector<ir::ValueId> outputs = {};
};

/// Splits the graph into as few segments as the dependencies allow, in execution order.
std::vector<Segment> partition(const Placement& placement);

/// Sets the segments' inputs and outputs, from their nodes.
void connect(const ir::Graph& graph, std::vector<Segment>& segments);

}  // namespace hexcast::compiler
