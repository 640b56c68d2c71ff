#pragma once

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/chips.h"

namespace hexcast::compiler {

/// Makes each node wholly quantized or wholly float, with the encodings that the NPU needs of its operands. This
/// guards against the cases that Qualcomm's validator accepts and the NPU then computes wrongly. The graph's outputs
/// become floats.
ir::Graph make_conversions_explicit(const ir::Graph& graph, const qnn::Chip& chip,
                                    passes::Workarounds workarounds = {});

/// Adds the node in floats, between a dequantize of its inputs and a quantize of its result.
ir::Vars compute_in_floats(const ir::Graph& graph, const ir::Node& node, ir::Vars inputs, bool keep_weights = false);

}  // namespace hexcast::compiler
