#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/compiler/placement.h"

// From a segment to a delegate of ExecuTorch.

namespace hexcast::compiler {

/// ExecuTorch looks a graph up by the name of its method.
qnn::Graph lower_segment(const ir::Graph& graph, const Segment& segment, const std::string& method,
                         passes::Workarounds workarounds = {});

uint64_t weight_bytes(const ir::Graph& graph, const Segment& segment);

pte::Delegate make_delegate(const Bytes& binary, const Options& options, bool is_ready_made);

/// As pte::Facts has them.
std::vector<std::string> list_nodes(const Placement& placement);

}  // namespace hexcast::compiler
