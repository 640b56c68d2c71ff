#pragma once

#include "hexcast/ir/rewrite.h"

// Other ways to compute a node that is not quantized. A replacement is empty if there is no other way.

namespace hexcast::compiler {

/// Replaces a node that Qualcomm's validator refuses.
ir::Replacement substitute_for_npu(const ir::Node& node, const ir::Vars& inputs);

/// Replaces a node that the runtime has no CPU kernel for. The new nodes are bound to the CPU.
ir::Replacement substitute_for_cpu(const ir::Node& node, const ir::Vars& inputs);

/// Computes a channels-last group norm as a layer norm of each group's values.
ir::Var as_layer_norm(const ir::GroupNorm& op, const ir::Vars& inputs);

}  // namespace hexcast::compiler
