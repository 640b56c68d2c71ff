#pragma once

#include "hexcast/llm/program.h"
#include "hexcast/pipeline/repair.h"

namespace hexcast::llm {

/// What the search for faults of the NPU found in a language model's methods.
struct FoundFaults {
  /// The repairs apply to all methods, as a node has the same name in each.
  std::vector<quant::Repair> repairs = {};
  std::vector<analysis::NpuFault> faults = {};
  std::vector<pipeline::MinimalCase> cases = {};
};

/// Feeds the tokens to each method on the host engine, and runs the usual search for NPU faults on the inputs of the
/// last step. The search starts from the repairs in `found`, and adds its results there.
void find_npu_faults(const Config& config, const ir::Module& module, const generate::Tokens& tokens,
                     const compiler::Options& options, const pipeline::RunProgram& run, FoundFaults& found);

}  // namespace hexcast::llm
