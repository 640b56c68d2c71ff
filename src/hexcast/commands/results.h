#pragma once

#include <variant>

#include "hexcast/api/embed.h"
#include "hexcast/api/llm.h"
#include "hexcast/api/speech.h"

namespace hexcast::commands {

using Result = std::variant<QuantizeResult, CompileResult, ExecuteResult, CompareResult, InspectResult, BuildResult,
                            CutResult, LlmBuildResult, LlmRunResult, LlmEvalResult, DoctorResult, EmbedBuildResult,
                            EmbedRunResult, EmbedEvalResult, SpeechBuildResult, SpeechRunResult, SpeechEvalResult>;

/// The verdict that decides the exit status; null if none does.
const analysis::Verdict* verdict_of(const Result& result);
/// Whether the files were written, but were not shown to be accurate enough.
bool misses_target(const Result& result);

std::string to_text(const Result& result);

}  // namespace hexcast::commands
