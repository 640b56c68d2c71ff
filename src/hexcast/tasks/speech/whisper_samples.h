#pragma once

#include "hexcast/drivers/transcriber.h"
#include "hexcast/tasks/encoder_decoder.h"

namespace hexcast::tasks {

/// Makes windows of the recordings: single ones, and several in a row at other volumes. The decoder's samples are steps
/// of the float model's transcripts of those windows. Every fourth piece of sound is kept for the measured samples.
EncoderDecoderSamples whisper_samples(drivers::Transcriber& floats, const std::vector<Path>& recordings);

/// Returns the calls that qnn_whisper_runner makes of its decoder for the first tokens of the answers, in their order.
std::vector<SampleItem> steps_of_runner(const ir::Graph& encoder, const std::vector<WholeAnswer>& answers,
                                        int64_t context);

}  // namespace hexcast::tasks
