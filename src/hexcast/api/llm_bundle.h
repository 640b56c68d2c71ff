#pragma once

#include "hexcast/api/llm.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/llm/repair.h"

// The steps of `llm build` from the quantized model on: compiling it, checking it, and repairing faults of the NPU.

namespace hexcast::api {

/// `llm_build`. A test plants a fault by leaving a workaround out.
LlmBuildResult build_bundle(const LlmBuildOptions& options, passes::Workarounds workarounds);

/// Compiles a bundle's methods, and repairs the nodes that the NPU gets wrong.
class BundleCompiler {
 public:
  BundleCompiler(const LlmBuildOptions& options, passes::Workarounds workarounds);

  const compiler::Options& target() const { return target_; }

  /// Stages the .pte, and describes it in the result. If Qualcomm's compiler fails on a node, the bundle gains a
  /// repair, which is tested on the tokens.
  void compile(llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
               const generate::Language& language, const generate::Tokens& tokens, OutputFolder& folder,
               LlmBuildResult& result);

  /// Reads the written bundle back as `llm eval` does, and puts the verdict into the result. If only the compiled model
  /// is wrong, it searches for the guilty nodes, and writes the .pte again with their repairs.
  void check(LlmBuildResult& result);

 private:
  class Written;

  void find_repairs(llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
                    const generate::Tokens& tokens, OutputFolder& folder);
  /// Returns whether it changed the bundle.
  bool repair(const Written& written, LlmBuildResult& result);
  analysis::Report check_with_repairs(LlmBuildResult& result);

  const LlmBuildOptions& options_;
  compiler::Options target_;
  llm::FoundFaults found_;
};

bool is_in_fault_folder_of_bundle(const std::string& name);

}  // namespace hexcast::api
