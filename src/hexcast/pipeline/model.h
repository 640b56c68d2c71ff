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

/// Those that simplify a graph, and then those that legalize it.
std::vector<passes::Pass> usual_passes(passes::Workarounds workarounds = {});

Model rewrite_model(aten::Model imported, std::vector<passes::Pass> passes = usual_passes());

/// A float graph whose nodes and weights all round to fp16 on the host engine.
ir::Graph in_halves(ir::Graph graph);

enum class Saturation : uint8_t { Kept, OnlyOfOutputs };

/// A quantized graph whose activations are not rounded.
ir::Graph without_rounding(const ir::Graph& graph, Saturation saturation);

}  // namespace hexcast::pipeline
