#pragma once

#include "hexcast/quant/moments.h"

namespace hexcast::quant {

/// Rounds weights [channels, moments.size] one input at a time, and lets the inputs that remain make up for each error
/// (GPTQ: Frantar and others, 2022). `scales` has each channel's scale. Returns false, with nothing changed, if the
/// moments are not finite.
bool round_with_feedback(std::span<float> weights, std::span<const float> scales, const ir::Grid& grid,
                         const Moments& moments);

}  // namespace hexcast::quant
