#pragma once

#include "hexcast/ir/builder.h"

namespace hexcast::passes {

/// Puts zeros between the taps of the weights, in the place of the convolution's dilation.
void undilate(ir::Conv& op, ir::Var& weights);

}  // namespace hexcast::passes
