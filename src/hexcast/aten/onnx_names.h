#pragma once

#include "hexcast/ir/graph.h"

// A quantized .pt2 of an ONNX model keeps the model's names. PyTorch needs Python identifiers, so each name is escaped.

namespace hexcast::aten {

ir::Graph with_escaped_names(ir::Graph graph);
ir::Graph with_unescaped_names(ir::Graph graph);

/// A suffix that was added to an escaped name stays.
std::string unescaped_name(std::string_view identifier);

}  // namespace hexcast::aten
