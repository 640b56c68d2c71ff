#pragma once

#include "hexcast/ir/graph.h"
#include "hexcast/tasks/embed/encoder_checkpoint.h"

namespace hexcast::tasks {

/// The float graph for one sequence length, with the inputs of drivers::TextEncoder. It ends before normalization, and
/// before a reranker's sigmoid, which would press the best scores into a few quantized levels.
ir::Graph encoder_graph(const EncoderCheckpoint& checkpoint, int64_t length);

}  // namespace hexcast::tasks
