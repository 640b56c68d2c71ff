#pragma once

#include "hexcast/drivers/text_to_text.h"
#include "hexcast/generate/chat.h"
#include "hexcast/tasks/encoder_decoder.h"

namespace hexcast::tasks {

/// Reads a prompt from each line of a text that is not blank, or from each JSON record: its text, or its first message
/// of the user.
std::vector<std::string> read_prompts(const Path& file);

/// hexcast's own prompts for calibration: translations, summaries and questions, from a few words to a whole context.
std::vector<std::string> own_prompts();

/// Returns the prompt's tokens, cut to the capacity before its end token.
generate::Tokens encode_cut(const generate::Tokenizer& tokenizer, const std::string& prompt, int64_t capacity);

/// The decoder's samples are steps of the float model's answers. Every fourth prompt is kept for the measured samples.
EncoderDecoderSamples t5_samples(drivers::TextToText& floats, const generate::Language& language,
                                 const std::vector<std::string>& prompts);

}  // namespace hexcast::tasks
