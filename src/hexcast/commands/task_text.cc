#include "hexcast/commands/task_text.h"

#include "hexcast/analysis/sqnr.h"
#include "hexcast/commands/generation_speed.h"
#include "hexcast/commands/report_text.h"

namespace hexcast::commands {
namespace {

std::string summary_lines(const EmbedSummary& summary) {
  std::vector<std::string> counts;
  for (const auto& [length, count] : summary.counts_by_length) counts.push_back(format("{} at {}", count, length));
  return line("Ran", format("{} on the {}", count_of(summary.text_count, "text"), summary.ran_on)) +
         line("Lengths", format("{} tokens; {} cut to the maximum of {}", join(counts, ", "), summary.cut_texts.size(),
                                summary.max_length));
}

std::string agreement_lines(const tasks::EmbeddingAgreement& agreement) {
  const std::string retrieval =
      agreement.top10 ? format("{:.1f}% of the float model's top 10 are found, when each text searches the others",
                               100 * *agreement.top10)
                      : "not measured, as it needs 12 texts or more";
  return line("Cosine", format("{:.5f} to the float model on the mean, and {:.5f} at worst (text {})",
                               agreement.mean_cosine, agreement.worst_cosine, agreement.worst_text + 1)) +
         line("Retrieval", retrieval);
}

std::string agreement_lines(const tasks::RerankingAgreement& agreement) {
  const std::string ranking = agreement.query_count > 0
                                  ? format("the float model's best passage wins for {} of {} queries",
                                           agreement.same_best_count, agreement.query_count)
                                  : "not measured, as no query has several passages";
  return line("Scores", format("differ from the float model's by {:.3g} on the mean, and by {:.3g} at most",
                               agreement.mean_difference, agreement.largest_difference)) +
         line("Ranking", ranking);
}

std::string describe_errors(const tasks::WordErrors& errors) {
  const std::string counts = format("{} in {}", count_of(errors.errors, "error"), count_of(errors.words, "word"));
  return errors.rate() ? format("{:.1f}% ({})", 100 * *errors.rate(), counts) : counts;
}

}  // namespace

std::string method_line(const BuildResult& method, std::string_view label) {
  std::vector<std::string> parts;
  for (const analysis::Comparison& comparison : method.compared->report.comparisons) {
    if (comparison.reference != "float") continue;
    parts.push_back(format("{} {} on {}", analysis::describe_sqnr(comparison.sqnr_db()), comparison.tested,
                           count_of(comparison.sample_count, "sample")));
  }
  if (const size_t count = method.compiled.on_cpu.size(); count > 0)
    parts.push_back(count_of(count, "node") + " on the CPU");
  if (const std::optional<Latency>& latency = method.compiled.latency)
    parts.push_back(format("a predicted {:.3g} ms", latency->predicted));
  return line(label, format("{}: {}", method.method, join(parts, ", ")));
}

std::string bundle_lines(const BuildResult& build) {
  const CompileResult& compiled = build.compiled;
  std::string text = line("Compiled", format("{} ({}{})", compiled.pte.string(), describe_bytes(compiled.size),
                                             build.shares_weights ? ", with shared weights" : ""));
  text += line("Chip", compiled.chip) + line("Runtime", format("needs QNN {} or later", compiled.oldest_runtime));
  for (const BuildResult& method : build.methods)
    text += method_line(method, &method == &build.methods.front() ? "Methods" : "");
  if (const std::optional<GenerationSpeed> speed = generation_speed(build)) text += speed_lines(*speed);
  text += figure_lines(build.compared->report);
  const analysis::Verdict& verdict = *build.compared->report.verdict;
  text += line("Verdict", verdict.summary());
  for (const std::string& problem : verdict.problems) text += line("", problem);
  for (const std::string& gap : verdict.not_checked)
    text += line(&gap == &verdict.not_checked.front() ? "Not checked" : "", gap);
  return text + line("Report", build.compared->html.string());
}

std::string text_of(const EmbedBuildResult& result) {
  const std::string kind = result.is_reranker ? "a reranker" : format("embeddings of {} values", result.dimension);
  return line("Bundle", format("{}: {}, for up to {} tokens", result.bundle.string(), kind, result.lengths.back())) +
         bundle_lines(result.build);
}

std::string text_of(const EmbedRunResult& result) {
  const std::string values = describe(result.values.dtype(), result.values.shape());
  return summary_lines(result.summary) +
         (result.file.empty() ? "" : line("Wrote", format("{}, {}", result.file.string(), values)));
}

std::string text_of(const EmbedEvalResult& result) {
  return summary_lines(result.summary) +
         std::visit([](const auto& each) { return agreement_lines(each); }, result.agreement);
}

std::string text_of(const SpeechBuildResult& result) {
  return line("Bundle", format("{}: Whisper, with {} mel bins and {}", result.bundle.string(), result.mel_bins,
                               count_of(result.language_count, "language"))) +
         bundle_lines(result.build);
}

std::string text_of(const SpeechRunResult& result) {
  std::string text;
  for (const auto& [file, transcript] : result.transcripts) {
    text += format("{}{}:", file.string(), transcript.language.empty() ? "" : format(" ({})", transcript.language));
    if (transcript.text.empty()) text += " (no speech)";
    if (!result.has_timestamps && !transcript.text.empty()) text += " " + transcript.text;
    for (const auto& [start, end, words] : transcript.segments)
      text += result.has_timestamps ? format("\n  [{:.2f} to {:.2f} s] {}", start, end, words) : "";
    text += '\n';
  }
  text += line("Ran", format("{} on the {}", count_of(result.transcripts.size(), "recording"), result.ran_on));
  if (result.written.empty()) return text;
  const std::string more = result.written.size() > 1 ? format(" and {} more", result.written.size() - 1) : "";
  return text + line("Wrote", result.written.front().string() + more);
}

std::string text_of(const SpeechEvalResult& result) {
  std::string text =
      line("Ran", format("{} on the {}", count_of(result.float_texts.size(), "recording"), result.run.ran_on)) +
      line("WER", describe_errors(result.against_float) + " against the float model");
  if (!result.against_references) return text;
  return text + line("", describe_errors(*result.against_references) + " against the references") +
         line("", describe_errors(*result.float_against_references) + " of the float model against the references");
}

}  // namespace hexcast::commands
