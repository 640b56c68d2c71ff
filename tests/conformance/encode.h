#pragma once

#include "case.h"
#include "hexcast/qnn/chips.h"

namespace hexcast::conformance {

/// Quantizes a legalized graph as the case's knobs say, and rounds the sample to the encodings of its inputs. Unlike
/// hexcast's quantizer it knows nothing of the NPU's faults, like a tool that users bring files from.
ir::Graph encode(const ir::Graph& graph, const Case& chosen, const qnn::Chip& chip, Tensors& sample);

}  // namespace hexcast::conformance
