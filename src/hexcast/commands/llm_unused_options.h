#pragma once

#include "hexcast/api/llm.h"

// A language model's command has options for building, for running and for a device. Each function throws a UsageError
// if the user gave one that has no effect in this call, even at its default value.

namespace hexcast::commands {

void refuse_unused_options(const OptionList& given, const LlmBuildOptions& options);
void refuse_unused_options(const OptionList& given, const LlmRunOptions& options);
void refuse_unused_options(const OptionList& given, const LlmEvalOptions& options);

}  // namespace hexcast::commands
