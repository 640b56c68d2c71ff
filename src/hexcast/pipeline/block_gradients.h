#pragma once

#include "hexcast/pipeline/blocks.h"
#include "hexcast/search/wide_layers.h"

namespace hexcast::pipeline {

using search::LayerNoise;

/// Returns the noise of a linear layer whose weights are rounded in proportion to their size. For each row of its input
/// `x`, `gains` has the sum over the output channels of gradient² × the channel's mean squared weight.
double noise_of_rounding(const Tensor& x, std::span<const float> gains);

/// Returns a gradient of the last block's first input for each sample, given those inputs. The gradient's covariance
/// should be the loss's curvature.
using GradientSeed = std::function<Tensors(const Tensors& inputs)>;

/// Estimates the noise of the linear layers in all blocks but the first and the last, by one backward pass through the
/// float model, on at most so many of the samples. Only one block's weights are in memory at a time.
std::vector<LayerNoise> estimate_noises(const BlockModel& model, const quant::Samples& samples, size_t most_samples,
                                        const GradientSeed& seed);

}  // namespace hexcast::pipeline
