#pragma once

#include "hexcast/quant/calibrate.h"

namespace hexcast::quant {

/// Calibrates a simplified, legalized float graph, and gives every float tensor an encoding. Inputs and outputs
/// stay floats, and integers are never quantized.
ir::Graph quantize(const ir::Graph& graph, const Samples& samples, const Options& options);

}  // namespace hexcast::quant
