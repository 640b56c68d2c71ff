#pragma once

#include "hexcast/analysis/verdict.h"
#include "hexcast/pipeline/bisect.h"
#include "hexcast/pipeline/minimal_case.h"
#include "hexcast/quant/recipe.h"

namespace hexcast::pipeline {

/// Returns the graph with the repaired nodes in fp16 or on the CPU.
/// A repair of a tensor that the graph lacks does nothing.
ir::Graph with_repairs(const ir::Graph& graph, const std::vector<quant::Repair>& repairs);

/// The options with the form that a repair names, if any does.
compiler::Options with_form_of(compiler::Options options, const std::vector<quant::Repair>& repairs);

/// Runs `work`, and returns the Error that it throws, or null. A timeout is rethrown, as a bisection would wait for it
/// many times over.
std::exception_ptr repairable_failure_of(const compiler::Options& options, const std::function<void()>& work);

/// A compiled model, and what became of its test.
struct Compiled {
  /// The module has one method.
  compiler::CompiledModule module;
  pte::Program program;
  /// The method as it was compiled, with its repairs.
  ir::Method model;
  std::vector<quant::Repair> repairs = {};
  /// The outputs on the test's samples; empty without a test.
  std::vector<Tensors> outputs = {};
  std::vector<analysis::NpuFault> faults = {};
  /// One minimal case for each fault.
  std::vector<MinimalCase> cases = {};
  std::vector<std::string> problems = {};
};

/// Qualcomm's compiler may be at work while this function runs.
using MakeTest = std::function<std::optional<NpuTest>()>;

/// Compiles with the known repairs, and runs the test if there is one. While the test fails, it finds the guilty node
/// and tries another form of the graph, then fp16, then the CPU.
Compiled compile_and_repair(const ir::Method& model, const compiler::Options& options,
                            const std::vector<quant::Repair>& known, const MakeTest& make_test, const RunProgram& run);

}  // namespace hexcast::pipeline
