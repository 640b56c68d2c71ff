#pragma once

#include "hexcast/api/language_model.h"

// The parts of `llm build` and `llm eval` for a model with an encoder, such as T5.

namespace hexcast::api {

LlmBuildResult build_text_to_text(const LlmBuildOptions& options, const llm::Checkpoint& checkpoint);

CompareResult evaluate_text_to_text(LanguageModel& model, const LlmEvalOptions& options,
                                    const std::vector<std::string>& methods);

}  // namespace hexcast::api
