#include "hexcast/commands/results.h"

#include "hexcast/base/overloaded.h"

namespace hexcast::commands {

const analysis::Verdict* verdict_of(const Result& result) {
  using Report = analysis::Report;
  const auto of_own_report = [](const auto& written) -> const Report* { return &written.report.value(); };
  const Report* report = std::visit(
      Overloaded{[&](const QuantizeResult& quantized) { return of_own_report(quantized); },
                 [&](const CompileResult& compiled) { return of_own_report(compiled); },
                 [](const BuildResult& built) { return &built.compared->report; },
                 [](const CompareResult& compared) { return compared.is_binding ? &compared.report : nullptr; },
                 [](const EmbedBuildResult& built) { return &built.build.compared->report; },
                 [](const SpeechBuildResult& built) { return &built.build.compared->report; },
                 [](const LlmBuildResult& built) { return &built.report; },
                 [](const LlmRunResult& run) { return run.built ? &run.built->report : nullptr; },
                 [](const LlmEvalResult& eval) { return eval.built ? &eval.built->report : nullptr; },
                 [](const auto&) -> const Report* { return nullptr; }},
      result);
  return report != nullptr ? &report->verdict.value() : nullptr;
}

bool misses_target(const Result& result) {
  const analysis::Verdict* verdict = verdict_of(result);
  return verdict != nullptr && !verdict->has_passed();
}

}  // namespace hexcast::commands
