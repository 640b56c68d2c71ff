#pragma once

#include "hexcast/compiler/drawing.h"
#include "hexcast/compiler/placement.h"

namespace hexcast::compiler {

std::vector<Box> boxes_of(const Placement& placement);

/// A context binary shows only its inputs and outputs.
std::vector<Box> boxes_of(const qnn::GraphInfo& graph);

}  // namespace hexcast::compiler
