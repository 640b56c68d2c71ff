#pragma once

#include "hexcast/analysis/probe.h"

namespace hexcast::analysis {

/// Estimates each layer's `activation_effect`, and with `Depth::SeparateEffects` its `weight_effect`, to first order.
/// One backward pass serves all layers, where `probe_layers` runs the rest of the model again for each.
/// Returns nothing if the outputs have no useful gradients, or if all activations together would not fit in memory.
std::optional<std::vector<Layer>> estimate_effects(const ir::Graph& float_model, const ir::Graph& quantized,
                                                   const std::vector<Tensors>& samples, Depth depth);

/// Measures the effects with `probe_layers` where that is quick or the only way, and else estimates them.
std::vector<Layer> find_effects(const ir::Graph& float_model, const ir::Graph& quantized,
                                const std::vector<Tensors>& samples, Depth depth);

}  // namespace hexcast::analysis
