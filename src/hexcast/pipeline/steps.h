#pragma once

#include "hexcast/pipeline/checker.h"

// The steps that the commands share, from a model in memory to its verdict.

namespace hexcast::pipeline {

/// How a model is compiled, and where it then runs.
struct Target {
  compiler::Options options;
  /// The repairs that a recipe or an earlier attempt found.
  std::vector<quant::Repair> repairs = {};
  /// This is null if the compiled model is not to be run.
  RunProgram run = nullptr;
};

struct Built {
  Checked checked;
  std::optional<Compiled> compiled = std::nullopt;
};

/// `host_form` is "quantized" or "fp16".
Built compile_and_check(const ir::Method& model, const std::string& host_form, const Target& target,
                        const Checker& checker);

/// Checks without samples, on the model's example or on inputs that are derived from its graph. This checks the passes,
/// and the NPU against the host engine. It says nothing of what quantization has cost.
Built compile_and_check(const Model& model, const Tensors& example, const Target& target,
                        const std::string& compiled_on);

/// Copies an earlier attempt's repaired faults to a later one, which began with those repairs and so never met them.
void carry_faults_over(const Built& earlier, Built& later);

}  // namespace hexcast::pipeline
