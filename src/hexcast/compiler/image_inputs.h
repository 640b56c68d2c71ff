#pragma once

#include "hexcast/formats/pte/facts.h"
#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// The graph with the listed inputs, of [batch, channels, height, width], taking images in their new form.
ir::Graph with_image_inputs(const ir::Graph& graph, const std::vector<pte::ImageInput>& images);

}  // namespace hexcast::compiler
