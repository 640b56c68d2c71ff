#pragma once

#include "hexcast/api/llm.h"

// ExecuTorch's llama.py names a model with --decoder_model or --checkpoint, and its output folder with -a.

namespace hexcast::commands {

enum class ModelUse : uint8_t { Build, BuildAndRun, RunAsItIs };

/// If the options name the model in ExecuTorch's way, this puts the model and the output folder into their own fields.
void settle_source(const OptionList& given, const std::string& decoder_model, ModelUse use, LlmBuildOptions& options);

}  // namespace hexcast::commands
