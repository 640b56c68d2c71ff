#include "hexcast/llm/evaluations/check.h"

#include <numeric>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/error.h"
#include "hexcast/generate/continuation.h"

namespace hexcast::llm {
namespace {

using generate::rows_of;

constexpr std::string_view kText =
    "The harbour was quiet that morning, and the 12 boats lay still. Maria counted them twice, wrote the number into "
    "her notebook, and walked back along the pier. \"Why are none of them out?\" she asked. The old man looked at the "
    "sky. A storm was due by noon, he said, and it would be safer to wait until Thursday. To add two numbers in "
    "Python, write a function such as def add(a, b): return a + b. Water boils at 100 degrees Celsius at sea level, "
    "and at a lower temperature in the mountains, because the air pressure is lower there.";

/// A coarsely quantized model that still works is far within both limits: at 4 bits, its KL divergence is a few tenths.
constexpr double kMostDivergence = 1;
constexpr double kLeastSqnrDb = 5;

/// An offset that a row's logits share changes no probability, so it counts neither as signal nor as noise.
double centred_sqnr_db(const Tensor& reference, const Tensor& tested) {
  const auto mean_of = [](std::span<const float> row) {
    return std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
  };
  double noise_share = 0;
  const int64_t rows = tested.shape()[0];
  for (int64_t row = 0; row < rows; ++row) {
    const Tensor wanted_row = rows_of(reference, row, 1);
    const Tensor found_row = rows_of(tested, row, 1);
    const std::span<const float> wanted = wanted_row.values<float>();
    const std::span<const float> found = found_row.values<float>();
    const double wanted_mean = mean_of(wanted);
    const double found_mean = mean_of(found);
    if (!std::isfinite(wanted_mean)) return -ir::kInfinity;
    Energy energy;
    for (size_t i = 0; i < wanted.size(); ++i) energy.add(wanted[i] - wanted_mean, found[i] - found_mean);
    noise_share += energy.noise_share() / static_cast<double>(rows);
  }
  return analysis::decibels_of(noise_share);
}

/// Compares the logits at the positions that `tested` has, which may be fewer than the reference's.
void judge(const std::string& form, const Tensor& reference, const Tensor& tested, const std::string& ran_on,
           analysis::Report& report) {
  const double sqnr_db = centred_sqnr_db(reference, tested);
  report.comparisons.push_back({"float", form, 1, {{.part_sqnr_db = {sqnr_db}}}, ran_on});
  Predictions predictions;
  predictions.add(rows_of(reference, 0, tested.shape()[0]), tested);
  predictions.report(form, report);
  if (!(sqnr_db >= kLeastSqnrDb && predictions.divergence() <= kMostDivergence)) {
    report.verdict->problems.push_back(format("the {} model has {} and a KL divergence of {:.2f}", form,
                                              analysis::describe_sqnr(sqnr_db), predictions.divergence()));
  }
}

void judge_compiled(const Subject& subject, const generate::Tokens& tokens, const Tensor& reference,
                    const Tensor& quantized, analysis::Report& report) {
  constexpr int64_t kDecoded = 2;
  const int64_t count = std::min(subject.prefill_tokens + kDecoded, std::ssize(tokens));
  const auto end = tokens.begin() + count;
  const auto split = std::max(end - kDecoded, tokens.begin() + 1);
  const Tensor compiled = subject.compiled({tokens.begin(), split}, {split, end});
  judge("compiled", reference, compiled, subject.compiled_on, report);

  analysis::Verdict& verdict = *report.verdict;
  verdict.compiled_count = 1;
  verdict.ran_on = subject.compiled_on;
  // Prefill and decoding are two graphs, and either may be wrong by itself.
  const int64_t prefilled = split - tokens.begin();
  for (const auto& [method, first, rows] :
       {std::tuple("prefill", int64_t{0}, prefilled), {"decoding", prefilled, count - prefilled}}) {
    if (rows == 0) continue;
    const auto sqnr_of = [&, first = first, rows = rows](const Tensor& logits) {
      return centred_sqnr_db(rows_of(reference, first, rows), rows_of(logits, first, rows));
    };
    if (sqnr_of(compiled) >= std::min(sqnr_of(quantized) - 10, 30.0)) continue;
    verdict.problems.push_back(
        format("in {}, the NPU gives {} where the host engine gives {}, which rounding does not explain", method,
               analysis::describe_sqnr(sqnr_of(compiled)), analysis::describe_sqnr(sqnr_of(quantized))));
  }
}

}  // namespace

generate::Tokens tokens_to_check(const Subject& subject) {
  generate::Tokens tokens = subject.language.tokenizer.encode_whole(kText);
  std::erase_if(tokens, [&](generate::Token token) { return token >= subject.config.vocabulary; });
  tokens.resize(std::min<size_t>(tokens.size(), subject.config.context - 1));
  if (tokens.empty()) fail("the tokenizer gives no token for a text in English");
  return tokens;
}

analysis::Report check_bundle(const Subject& subject) {
  const generate::Tokens tokens = tokens_to_check(subject);
  const auto logits_on_host = [&](const GraphMaker& graphs) {
    generate::Decoder decoder = host_decoder(subject.config, graphs, {subject.prefill_tokens, 1});
    return logits_of(decoder, tokens, {});
  };
  const Tensor reference = logits_on_host(subject.floats);
  const Tensor quantized = logits_on_host(subject.quantized);

  analysis::Report report;
  report.verdict = {
      .requirement = format("the floor of {} dB and a KL divergence of at most {}", kLeastSqnrDb, kMostDivergence),
      .reference = "the float model on the host engine",
      .not_checked = {format("text like yours; `llm eval` measures its perplexity with {}", spelled("text"))},
      .sample_count = 1,
      .ran_on = "host engine"};
  judge("quantized", reference, quantized, "host engine", report);
  if (subject.compiled) judge_compiled(subject, tokens, reference, quantized, report);
  return report;
}

}  // namespace hexcast::llm
