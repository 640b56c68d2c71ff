#pragma once

#include "hexcast/ir/graph.h"

// The NPU dequantizes an output row by row, so the shape of those rows decides how long that takes. A view is another
// shape under which the binary declares an output. The caller's memory is the same, so a view costs nothing, whereas
// the NPU's own reshape would round the floats to fp16. Inputs get no views, as ExecuTorch would warn in each call.

namespace hexcast::compiler {

/// The most rows, and the longest row, in one block of an output's view. With 0, outputs keep their shapes.
struct OutputBlock {
  int64_t rows = 0;
  int64_t row_length = 0;

  bool operator==(const OutputBlock&) const = default;
};

/// Returns a view in such blocks, if the value is a large output that the graph's last op dequantizes.
std::optional<Shape> output_view(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id, OutputBlock block);

/// The number of elements in the outputs that get a view.
int64_t viewed_output_size(const ir::Graph& graph, OutputBlock block);

}  // namespace hexcast::compiler
