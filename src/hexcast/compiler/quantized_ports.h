#pragma once

#include "hexcast/compiler/placement.h"

namespace hexcast::compiler {

/// Drops the quantize node after each input and the dequantize node before each output, so that the caller passes and
/// gets integers. A port stays in floats if the graph needs its floats too, or if it has no encoding.
Placement with_quantized_ports(Placement placement);

}  // namespace hexcast::compiler
