#pragma once

#include "hexcast/api/llm.h"
#include "hexcast/passes/npu_faults.h"

namespace hexcast::api {

/// `llm_build`. A test plants a fault by leaving a workaround out.
LlmBuildResult build_bundle(const LlmBuildOptions& options, passes::Workarounds workarounds);

}  // namespace hexcast::api
