#pragma once

#include "hexcast/cli/command.h"

// Each throws a UsageError for the first flag that would have no effect in this call, and gives the reason.

namespace hexcast::cli {

void refuse_idle_flags(const CLI::App& app, const LlmBuildOptions& options);
void refuse_idle_flags(const CLI::App& app, const LlmRunOptions& options);
void refuse_idle_flags(const CLI::App& app, const LlmEvalOptions& options);

}  // namespace hexcast::cli
