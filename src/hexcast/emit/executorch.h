#pragma once

#include "hexcast/compiler/runtime_rules.h"

namespace hexcast::emit {

extern const compiler::RuntimeRules kExecuTorch;

}  // namespace hexcast::emit
