#pragma once

#include "hexcast/llm/check.h"
#include "hexcast/llm/program.h"
#include "hexcast/pipeline/steps.h"

namespace hexcast::llm {

/// A compiled language model with its verdict.
struct CheckedProgram {
  CompiledProgram compiled;
  /// The repairs apply to all methods, as a node has the same name in each.
  std::vector<quant::Repair> repairs;
  analysis::Report report;
  /// One minimal case for each of the verdict's faults.
  std::vector<pipeline::MinimalCase> cases;
};

/// Compiles the methods and, if the target can run them, checks them on the emulator. If only the compiled model is
/// wrong, the search for faults of the NPU repairs it. The check runs a twin if the methods share weights.
CheckedProgram compile_and_check(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods,
                                 const pipeline::Target& target, const Check& check);

}  // namespace hexcast::llm
