#pragma once

#include "hexcast/compiler/runtime_rules.h"

namespace hexcast::emit {

extern const compiler::RuntimeRules kExecuTorch;

/// The rules of the runtime that loads a format: "pte", "onnx" or "bin".
const compiler::RuntimeRules& rules_for(std::string_view format);

}  // namespace hexcast::emit
