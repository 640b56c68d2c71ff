#pragma once

#include "hexcast/generate/images.h"
#include "hexcast/llm/graph.h"
#include "hexcast/pipeline/blocks.h"

namespace hexcast::llm {

/// The decoder without a KV cache, as its embedding, its blocks and its LM head. The arguments must outlive the result.
pipeline::BlockModel blocks_of(const Config& config, const Weights& weights, int64_t tokens);

/// Lets the windows of tokens hold those of images. The embeddings must outlive the model.
void add_images(const Tensor& windows, const generate::ImageEmbeddings& images, pipeline::BlockModel& model);

/// The inputs of that model for each of the windows of tokens, which are int32 [count, length].
quant::Samples samples_of(const Config& config, const Tensor& windows);

/// Returns the float model's logits [tokens, vocabulary]. Only one block's weights are in memory at a time.
Tensor float_logits(const Config& config, const Weights& weights, std::span<const int32_t> tokens);

}  // namespace hexcast::llm
