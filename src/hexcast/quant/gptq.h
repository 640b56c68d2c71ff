#pragma once

#include "hexcast/quant/moments.h"

namespace hexcast::quant {

/// Returns the integer levels that a weight is rounded to. Blockwise weights have 4 bits, on their block's step.
inline ir::Grid levels_of(const ir::Grid& grid) { return grid.has_blocks() ? ir::kSigned4 : grid; }

/// Rounds weights [channels, moments.size] one input at a time, and lets the inputs that remain make up for each error
/// (GPTQ: Frantar and others, 2022). `steps` has each weight's step, and the results are whole steps. This
/// reorders the steps. Returns false, with nothing changed, if the moments are not finite.
bool round_with_feedback(std::span<float> weights, std::span<float> steps, const ir::Grid& grid,
                         const Moments& moments);

}  // namespace hexcast::quant
