#pragma once

#include "hexcast/ir/builder.h"

namespace hexcast::passes {

/// Replaces the convolution's dilation with zeros between the taps of its weights.
void undilate(ir::Conv& op, ir::Var& weights);

}  // namespace hexcast::passes
