#pragma once

#include "hexcast/drivers/transcriber.h"
#include "hexcast/ir/graph.h"
#include "hexcast/tasks/speech/whisper_checkpoint.h"

namespace hexcast::tasks {

/// The float graphs, with the ports that drivers::EncoderDecoder describes.
ir::Graph whisper_encoder(const WhisperCheckpoint& model);
ir::Graph whisper_decoder(const WhisperCheckpoint& model);

drivers::Transcriber float_transcriber(const WhisperCheckpoint& model);

}  // namespace hexcast::tasks
