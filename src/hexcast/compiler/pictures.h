#pragma once

#include "hexcast/formats/pte/facts.h"
#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// The graph with the listed inputs, of [batch, channels, height, width], taking pictures in their new form.
ir::Graph with_picture_inputs(const ir::Graph& graph, const std::vector<pte::PictureInput>& pictures);

}  // namespace hexcast::compiler
