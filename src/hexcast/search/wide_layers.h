#pragma once

#include "hexcast/quant/recipe.h"
#include "hexcast/search/space.h"

namespace hexcast::search {

/// Returns the choices for a scheme with narrow weights, in which the layers that remove the most noise for their bytes
/// have 8-bit weights. They add at most a tenth to the bytes of the weights.
quant::Choices with_sensitive_layers_widened(const Space& space, const quant::Scheme& scheme,
                                             const quant::Samples& samples);

}  // namespace hexcast::search
