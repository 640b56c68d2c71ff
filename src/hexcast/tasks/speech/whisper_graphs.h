#pragma once

#include "hexcast/drivers/transcriber.h"
#include "hexcast/ir/graph.h"
#include "hexcast/tasks/speech/whisper_checkpoint.h"

namespace hexcast::tasks {

/// The float graphs, with the ports that drivers::EncoderDecoder describes.
ir::Graph whisper_encoder(const WhisperCheckpoint& model);
ir::Graph whisper_decoder(const WhisperCheckpoint& model);

drivers::Transcriber float_transcriber(const WhisperCheckpoint& model);

/// The methods of ExecuTorch's qnn_whisper_runner. Its encoder returns the hidden states, which its decoder projects
/// again for each token. The decoder's KV cache is state within the file.
ir::Graph whisper_encoder_for_runner(const WhisperCheckpoint& model);
ir::Graph whisper_decoder_for_runner(const WhisperCheckpoint& model, int64_t context);

}  // namespace hexcast::tasks
