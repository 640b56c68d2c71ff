#pragma once

#include "hexcast/compiler/placement.h"
#include "hexcast/emit/drawing.h"

namespace hexcast::emit {

std::vector<Box> boxes_of(const compiler::Placement& placement);

/// A context binary shows only its inputs and outputs.
std::vector<Box> boxes_of(const qnn::GraphInfo& graph);

}  // namespace hexcast::emit
