#pragma once

#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast::llm {

/// The tokens of the text that the check uses.
generate::Tokens tokens_to_check(const Subject& subject);

/// Checks whether a bundle is broken, by its logits on a short text that calibration has not seen. The compiled model,
/// if the subject has one, runs one step of prefill and two of decoding.
analysis::Report check_bundle(const Subject& subject);

}  // namespace hexcast::llm
