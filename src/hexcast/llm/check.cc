#include "hexcast/llm/check.h"

#include <numeric>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/error.h"
#include "hexcast/generate/continuation.h"
#include "hexcast/llm/blocks.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::llm {
namespace {

using generate::rows_of;

constexpr std::string_view kText =
    "The harbour was quiet that morning, and the 12 boats lay still. Maria counted them twice, wrote the number into "
    "her notebook, and walked back along the pier. \"Why are none of them out?\" she asked. The old man looked at the "
    "sky. A storm was due by noon, he said, and it would be safer to wait until Thursday. To add two numbers in "
    "Python, write a function such as def add(a, b): return a + b. Water boils at 100 degrees Celsius at sea level, "
    "and at a lower temperature in the mountains, because the air pressure is lower there.";

constexpr double kLeastSqnrDb = 5;

/// Compares the logits at the positions that `tested` has, which may be fewer than the reference's.
void judge(const std::string& form, const Tensor& reference, const Tensor& tested, const std::string& ran_on,
           analysis::Report& report) {
  const double sqnr_db = centred_sqnr_db(reference, tested);
  report.comparisons.push_back({"float", form, 1, {analysis::OutputFigures::of_one_sample(sqnr_db)}, ran_on});
  Predictions predictions;
  predictions.add(rows_of(reference, 0, tested.shape()[0]), tested);
  predictions.report(form, report);
  if (!(sqnr_db >= kLeastSqnrDb && predictions.divergence() <= kMostDivergence)) {
    report.verdict->problems.push_back(format("the {} model has {} and a KL divergence of {:.2f}", form,
                                              analysis::describe_sqnr(sqnr_db), predictions.divergence()));
  }
}

generate::Tokens tokens_to_check(const Config& config, const generate::Language& language) {
  generate::Tokens tokens = language.tokenizer.encode_whole(kText);
  std::erase_if(tokens, [&](generate::Token token) { return token >= config.vocabulary; });
  tokens.resize(std::min<size_t>(tokens.size(), config.context - 1));
  if (tokens.empty()) fail("the tokenizer gives no token for a text in English");
  return tokens;
}

Tensor logits_on_host(const Config& config, const GraphMaker& graphs, const generate::Tokens& tokens) {
  constexpr int64_t kStep = 32;
  generate::Decoder decoder = host_decoder(config, graphs, {.widths = {std::min(kStep, config.context / 2), 1}});
  return logits_of(decoder, tokens, {});
}

}  // namespace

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

Check::Check(const Config& config, const generate::Language& language, const Weights& floats,
             const GraphMaker& quantized, std::optional<TargetResult> target)
    : tokens_(tokens_to_check(config, language)),
      reference_(float_logits(config, floats, tokens_)),
      quantized_(logits_on_host(config, quantized, tokens_)),
      target_(target) {}

analysis::Report Check::on_host() const {
  analysis::Report report;
  report.verdict = {
      .requirement = format("the floor of {} dB and a KL divergence of at most {}", kLeastSqnrDb, kMostDivergence),
      .reference = "the float model on the host engine",
      .not_checked = {format("text like yours; `llm eval` measures its perplexity with {}", spelled("text"))},
      .sample_count = 1,
      .ran_on = "host engine"};
  judge("quantized", reference_, quantized_, "host engine", report);
  if (target_) target_->add_to(report);
  return report;
}

analysis::Report Check::on_emulator(generate::Decoder& compiled, int64_t prefill_tokens) const {
  constexpr int64_t kDecoded = 2;
  const int64_t count = std::min({prefill_tokens + kDecoded, std::ssize(tokens_), compiled.capacity()});
  const int64_t prefilled = std::max<int64_t>(count - kDecoded, 1);
  const auto split = tokens_.begin() + prefilled;
  const Tensor logits = logits_of(compiled, {tokens_.begin(), split}, {split, tokens_.begin() + count});
  const auto sqnr_of = [&](const Tensor& tested, int64_t first, int64_t rows) {
    return centred_sqnr_db(rows_of(reference_, first, rows), rows_of(tested, first, rows));
  };

  analysis::Report report = on_host();
  judge("compiled", reference_, logits, qnn::kHostPlace, report);
  analysis::Verdict& verdict = *report.verdict;
  verdict.compiled_count = 1;
  verdict.ran_on = qnn::kHostPlace;
  // Prefill and decoding are two graphs, and either may be wrong by itself.
  for (const auto& [method, first, rows] :
       {std::tuple("prefill", int64_t{0}, prefilled), {"decoding", prefilled, count - prefilled}}) {
    if (rows == 0) continue;
    const double on_npu = sqnr_of(logits, first, rows);
    const double on_host = sqnr_of(quantized_, first, rows);
    if (on_npu >= std::min(on_host - 10, 30.0)) continue;
    verdict.problems.push_back(
        format("in {}, the NPU gives {} where the host engine gives {}, which rounding does not explain", method,
               analysis::describe_sqnr(on_npu), analysis::describe_sqnr(on_host)));
  }
  if (!target_ || !verdict.has_passed()) return report;

  // The emulator is too slow for the held-out tokens, so the noise that it adds here is added to theirs.
  const auto noise_of = [](double sqnr_db) { return std::pow(10, -sqnr_db / 10); };
  const double added = noise_of(sqnr_of(logits, 0, count)) - noise_of(sqnr_of(quantized_, 0, count));
  Predictions by_npu;
  by_npu.add(rows_of(quantized_, 0, count), logits);
  TargetResult expected = *target_;
  expected.sqnr_db = analysis::decibels_of(noise_of(expected.sqnr_db) + std::max(added, 0.0));
  expected.divergence += by_npu.divergence();
  expected.added_loss += by_npu.divergence();
  constexpr const char* kWithNpu = "with the noise that the NPU adds, the held-out tokens have";
  if (expected.sqnr_db < expected.target.sqnr_db.value_or(-ir::kInfinity))
    verdict.problems.push_back(format("{} {}", kWithNpu, analysis::describe_sqnr(expected.sqnr_db)));
  if (expected.perplexity_rise() > expected.target.perplexity_rise.value_or(ir::kInfinity))
    verdict.problems.push_back(format("{} a rise in perplexity of {:.3g}%", kWithNpu, expected.perplexity_rise()));
  return report;
}

}  // namespace hexcast::llm
