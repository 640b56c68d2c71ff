#pragma once

#include "hexcast/drivers/text_encoder.h"
#include "hexcast/tasks/embed/texts.h"
#include "hexcast/tasks/method_samples.h"

namespace hexcast::tasks {

/// Makes samples for each of the encoder's lengths, by joining and cutting texts. Half of them are from the user's
/// texts if there are any, and the rest from hexcast's own, so that the model also suits what the user left out.
std::map<int64_t, MethodSamples> encoder_samples(const drivers::TextEncoder& encoder, const std::vector<Text>& given);

}  // namespace hexcast::tasks
