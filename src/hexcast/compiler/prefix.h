#pragma once

#include "hexcast/compiler/compiler.h"

// The first nodes of a graph, compiled as they are in the whole one. A search for a fault of the NPU needs that.

namespace hexcast::compiler {

/// As `compile` places a graph, in the options' form, but without image inputs.
Placement place_as_compiled(const ir::Graph& graph, const Options& options);

/// The method `forward` takes all inputs of the graph, its state too, and returns `outputs` in their own encodings.
CompiledModule compile_prefix(Placement placement, size_t node_count, const std::vector<ir::ValueId>& outputs,
                              const Options& options);

}  // namespace hexcast::compiler
