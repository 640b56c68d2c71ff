#pragma once

#include "hexcast/compiler/placement.h"

namespace hexcast::compiler {

/// Whether the value is one of the user's outputs, which the NPU could hand over as the integers that it is made from.
bool can_be_quantized_output(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id);

/// Drops the quantize node after each input and the dequantize node before each output, so that the caller passes and
/// gets integers. A port stays in floats if the graph needs its floats too, if it has no encoding, or if it is
/// `float_input`.
Placement with_quantized_ports(Placement placement, const std::string& float_input);

}  // namespace hexcast::compiler
