#pragma once

#include <map>

#include "hexcast/compiler/forms.h"
#include "hexcast/compiler/toolchain.h"

namespace hexcast::compiler {

/// The graph as it will run, and where each node does.
struct Placement {
  ir::Graph graph;
  /// By a node's position: why the NPU cannot run it.
  std::map<size_t, std::string> on_cpu;
  /// The nodes of a quantized graph that the NPU computes in fp16, although no recipe asked for that.
  NodeNotes in_fp16;
};

/// Takes a legalized graph, chooses layouts, and asks Qualcomm's validator about every node. One that it refuses is
/// tried in floats, and else goes to the CPU.
Placement place(const ir::Graph& graph, const qnn::Chip& chip, Toolchain& toolchain, const Form& form = {});

/// A stretch of nodes on one processor.
struct Segment {
  bool on_cpu;
  std::vector<const ir::Node*> nodes = {};
  /// Without constants.
  std::vector<ir::ValueId> inputs = {};
  std::vector<ir::ValueId> outputs = {};
};

/// As few segments as the dependencies allow, in running order.
std::vector<Segment> partition(const Placement& placement);

/// Sets the segments' inputs and outputs, from their nodes.
void connect(const ir::Graph& graph, std::vector<Segment>& segments);

}  // namespace hexcast::compiler
