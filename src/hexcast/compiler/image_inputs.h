#pragma once

#include "hexcast/base/image_input.h"
#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// Returns the graph with the listed [batch, channels, height, width] inputs changed to take uint8 pixels or
/// channels-last images, as each entry says.
ir::Graph with_image_inputs(const ir::Graph& graph, const std::vector<ImageInput>& images);

}  // namespace hexcast::compiler
