#pragma once

#include "hexcast/llm/layers.h"

namespace hexcast::llm {

/// Returns the result of a block's MLP, or of its mixture of experts.
///
/// The experts of a block are one wide MLP, in which the router's weights silence those that were not chosen. That
/// suits calibration and prefill, whose tokens choose most experts. A single token with quantized weights reads only
/// its own.
ir::Var mlp(Layers& layers, ir::Var x);

}  // namespace hexcast::llm
