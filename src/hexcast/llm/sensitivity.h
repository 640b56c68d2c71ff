#pragma once

#include "hexcast/llm/weights.h"
#include "hexcast/pipeline/block_gradients.h"

namespace hexcast::llm {

/// Estimates how much KL divergence each layer would add with narrow weights, on a few of the samples. The LM head
/// counts with its rare tokens, if it is split.
std::vector<pipeline::LayerNoise> noises_of_layers(const Config& config, const Weights& weights,
                                                   const pipeline::BlockModel& model, const quant::Samples& samples);

/// Returns the layers that get 8 bits in a 4-bit model: those that remove the most KL divergence for their bytes.
std::set<std::string> choose_wide_layers(std::vector<pipeline::LayerNoise> noises);

}  // namespace hexcast::llm
