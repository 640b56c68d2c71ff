#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::tasks {

/// Builds SmolVLM's vision encoder, which is SigLIP, with its projector. It takes pixel values [1, 3, size, size] to
/// embeddings [1, tokens, width]. For a rotated decoder, the embeddings get its Hadamard rotation.
ir::Graph vision_encoder(const llm::Checkpoint& checkpoint, int64_t width, bool is_rotated);

}  // namespace hexcast::tasks
