#pragma once

#include "hexcast/drivers/text_to_text.h"
#include "hexcast/ir/graph.h"
#include "hexcast/tasks/t5/t5_checkpoint.h"

// T5's two methods, with the ports that drivers/encoder_decoder.h describes. The prompt and the answer each have up to
// `context` tokens.

namespace hexcast::tasks {

ir::Graph t5_encoder(const T5Checkpoint& model, int64_t context);
ir::Graph t5_decoder(const T5Checkpoint& model, int64_t context);

drivers::TextToText float_text_to_text(const T5Checkpoint& model, int64_t context);

}  // namespace hexcast::tasks
