#pragma once

#include "hexcast/compiler/compiler.h"

// Compiles the first nodes of a graph just as they are compiled in the whole graph, to bisect a fault of the NPU.

namespace hexcast::compiler {

/// Places a graph as `compile` does, in the options' form, but without image inputs.
Placement place_as_compiled(const ir::Graph& graph, const Options& options);

/// Compiles the first `node_count` nodes as the method `forward`. It takes all inputs of the graph, including its
/// state, and returns `outputs` in their own encodings.
CompiledModule compile_prefix(Placement placement, size_t node_count, const std::vector<ir::ValueId>& outputs,
                              const Options& options);

}  // namespace hexcast::compiler
