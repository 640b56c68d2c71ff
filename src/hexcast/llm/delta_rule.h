#pragma once

#include "hexcast/ir/compose.h"

// The gated delta rule (Yang, Kautz and Hatamizadeh, 2025). Each head has a memory S [key size, value size]. For each
// token, S decays, then gains k · strength · (v - kᵀS)ᵀ, and then gives the result qᵀS.

namespace hexcast::llm {

/// Each is [heads, tokens, size]. The keys have a length of at most 1, and the last two have a size of 1.
struct DeltaInputs {
  ir::Var queries;
  ir::Var keys;
  ir::Var values;
  ir::Var strengths;
  ir::Var log_decays;
};

/// Returns the results of all tokens, and updates the memory with those up to the index `last_kept`.
ir::Var delta_rule(const DeltaInputs& inputs, ir::Var& memory, ir::Var last_kept);

/// Returns the results for a text of any length, from an empty memory.
ir::Var delta_rule(const DeltaInputs& inputs);

}  // namespace hexcast::llm
