#pragma once

#include "hexcast/analysis/reference_engine.h"
#include "hexcast/aten/import.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {

/// A model before and after hexcast's rewrites.
struct Model {
  ir::Graph imported;
  std::vector<passes::Pass> passes;
  aten::Model rewritten;
};

/// Returns the passes that simplify a graph, and then the passes that legalize it.
std::vector<passes::Pass> usual_passes(passes::Workarounds workarounds = {});

Model rewrite_model(aten::Model imported, std::vector<passes::Pass> passes = usual_passes());

/// Marks a float graph so that the host engine rounds all its nodes and weights to fp16.
ir::Graph as_if_in_fp16(ir::Graph graph);

enum class Saturation : uint8_t { Kept, OnlyOfOutputs };

/// Returns a quantized graph without the rounding of its activations.
ir::Graph without_rounding(const ir::Graph& graph, Saturation saturation);

}  // namespace hexcast::pipeline
