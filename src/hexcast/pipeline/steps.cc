#include "hexcast/pipeline/steps.h"

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"
#include "hexcast/compiler/prefix.h"
#include "hexcast/pipeline/audit.h"
#include "hexcast/pipeline/derived_inputs.h"
#include "hexcast/pipeline/overflow.h"

namespace hexcast::pipeline {
namespace {

/// Judges the compiled model by the floor, whether a fault of the NPU or mere rounding has ruined it.
void add_comparison(const NpuTest& test, const std::string& compiled_on, Built& built) {
  const Compiled& compiled = *built.compiled;
  const ir::Graph& graph = compiled.model.graph;
  analysis::Errors errors(analysis::traits_of_outputs(graph));
  errors.add(0, false, engine::Engine(passes::lay_out(graph)).run(test.samples().read(0)), compiled.outputs[0]);
  analysis::Report& report = built.checked.report;
  report.comparisons = {{graph.is_quantized() ? "quantized" : "float", "compiled", 1, errors.figures(), compiled_on}};

  analysis::Verdict& verdict = *report.verdict;
  verdict.sample_count = verdict.compiled_count = 1;
  verdict.ran_on = compiled_on;
  if (!verdict.has_passed()) return;
  add_problems(errors.figures(), analysis::kFloor, "compiled", [](size_t) { return "the only one"; }, verdict);
  if (!verdict.has_passed())
    verdict.problems.emplace_back(
        "one input, which may be made up, can mislead; `hexcast build` checks on real samples");
}

/// Whether saturation leaves a sample under 30 dB, and is the main cause of that.
bool is_spoiled(const analysis::Errors& saturated, const analysis::Errors& unlimited) {
  constexpr double kHarmlessShare = 1e-3;
  const std::vector<std::vector<double>> after = saturated.noise_shares();
  const std::vector<std::vector<double>> before = unlimited.noise_shares();
  for (size_t sample = 0; sample < after.size(); ++sample) {
    for (size_t output = 0; output < after[sample].size(); ++output) {
      if (after[sample][output] > std::max(kHarmlessShare, 2 * before[sample][output])) return true;
    }
  }
  return false;
}

/// The host engine's fp16 has no upper limit, so without the emulator, only this check sees an overflow.
Checked check_with_overflows(const Compiled& compiled, const search::Results& on_host, const std::string& host_form,
                             const Target& target, const Checker& checker) {
  const compiler::Options options = with_form_of(target.options, compiled.repairs);
  const std::optional<Overflow> overflow =
      find_overflow(compiler::place_as_compiled(compiled.model.graph, options), checker.judge().samples());
  if (!overflow) return checker.check(host_form, on_host, &compiled);
  const search::Results saturated = checker.run_on_host(overflow->saturating);
  Checked checked = checker.check(host_form, saturated, &compiled);
  if (is_spoiled(saturated.errors, on_host.errors)) {
    checked.report.verdict->problems.push_back(
        format("{}: {}; with the emulator, the build moves such nodes to the CPU", overflow->first.place(),
               overflow->first.reason));
  }
  return checked;
}

}  // namespace

Built compile_and_check(const ir::Method& model, const std::string& host_form, const Target& target,
                        const Checker& checker) {
  const ir::Graph graph = with_repairs(model.graph, target.repairs);
  std::optional<search::Results> on_host;
  const auto make_test = [&] { return checker.npu_test(graph, on_host.emplace(checker.run_on_host(graph))); };
  Compiled compiled = compile_and_repair(model, target.options, target.repairs, make_test, target.run);
  if (compiled.repairs != target.repairs) on_host = checker.run_on_host(compiled.model.graph);
  const bool may_hide_overflow = compiled.outputs.empty() && !graph.is_quantized();
  Checked checked = may_hide_overflow ? check_with_overflows(compiled, *on_host, host_form, target, checker)
                                      : checker.check(host_form, *on_host, &compiled);
  return {std::move(checked), std::move(compiled)};
}

Built compile_and_check(const Model& model, const Tensors& example, const Target& target,
                        const std::string& compiled_on) {
  const ir::Graph& graph = model.rewritten.graph;
  analysis::Verdict verdict = {.requirement = describe(analysis::kFloor), .reference = "the host engine"};
  const std::optional<DerivedInputs> derived =
      target.run ? derive_inputs(graph, example, target.options.images) : std::nullopt;
  std::optional<NpuTest> test;
  if (derived) {
    const quant::Samples samples = {1, [&](size_t) { return derived->sample; }};
    const Tensors answer = analysis::plain_engine(model.imported).run(derived->sample);
    if (std::optional<std::string> problem = audit(model, samples, {answer}, kImportedGraph))
      verdict.problems.push_back(std::move(*problem));
    test = NpuTest::of_graph(graph, samples);
    // A difference that saturation may explain blames no node, but it must still reach the floor.
    if (graph.is_quantized()) test->allow_for_saturation(graph);
    verdict.not_checked.push_back(format(
        "real inputs: the check ran on {}; `hexcast build` and `hexcast compare` take samples",
        derived->is_example ? "the example that the model was exported with" : "random inputs derived from the model"));
  } else if (target.run) {
    verdict.problems.emplace_back(
        "the model gives NaN or fails on all inputs that were derived from it, so it could not be checked; give "
        "samples to `hexcast build`");
  }
  Compiled compiled =
      compile_and_repair(model.rewritten.as_method(), target.options, target.repairs, [&] { return test; }, target.run);
  add_findings(compiled, verdict);
  Built built = {{{.verdict = std::move(verdict)}}, std::move(compiled)};
  if (test) add_comparison(*test, compiled_on, built);
  return built;
}

void carry_faults_over(const Built& earlier, Built& later) {
  if (!earlier.compiled) return;
  for (size_t i = 0; i < earlier.compiled->faults.size(); ++i) {
    if (earlier.compiled->faults[i].repair.empty()) continue;
    later.compiled->faults.push_back(earlier.compiled->faults[i]);
    later.compiled->cases.push_back(earlier.compiled->cases[i]);
  }
  later.checked.report.verdict->faults = later.compiled->faults;
}

}  // namespace hexcast::pipeline
