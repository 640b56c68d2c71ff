#pragma once

#include "hexcast/quant/recipe.h"
#include "hexcast/search/space.h"

namespace hexcast::search {

/// Returns the choices of a recipe whose scheme has narrow weights. Of the layers that no rule sets, those that remove
/// the most noise for their bytes get 8-bit weights. They add at most a tenth to the bytes of the weights.
quant::Choices with_sensitive_layers_widened(const Space& space, const quant::Recipe& recipe,
                                             const quant::Samples& samples);

}  // namespace hexcast::search
