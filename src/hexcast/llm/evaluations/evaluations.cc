#include "hexcast/llm/evaluations/evaluations.h"

#include <cmath>
#include <numeric>

#include "hexcast/analysis/statistics.h"
#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/llm/check.h"

namespace hexcast::llm {

// Each evaluation is defined in a file of its own.
void evaluate_answers(const Subject& subject, analysis::Report& report);
void evaluate_sqnr(const Subject& subject, analysis::Report& report);
void evaluate_perplexity(const Subject& subject, analysis::Report& report);

Evaluation find_evaluation(std::string name) {
  const std::map<std::string, Evaluation> all = {
      {"answers", evaluate_answers},
      {"perplexity", evaluate_perplexity},
      {"sqnr", evaluate_sqnr},
  };
  // ExecuTorch's names have a suffix, as in sqnr_eval.
  name = replaced(name, "_eval", "");
  if (all.contains(name)) return all.at(name);
  std::vector<std::string> names;
  for (const auto& [each, function] : all) names.push_back(each);
  throw UsageError(format("unknown evaluation {}{}; there are {}", name, suggestion(name, names), join(names, ", ")));
}

namespace {

struct Distribution {
  explicit Distribution(std::span<const float> row)
      : logits(row), top(std::ranges::max_element(row) - row.begin()), chances(row.size()) {
    kernels::softmax(row.data(), std::ssize(row), false, chances.data());
    log_total = row[top] - std::log(static_cast<double>(chances[top]));
  }

  double log_chance(size_t token) const { return logits[token] - log_total; }

  std::span<const float> logits;
  int64_t top;
  std::vector<float> chances;
  double log_total;
};

/// Returns half the 95% confidence interval of the mean. Neighbouring positions are alike, so it comes from the means
/// of a few long runs of them (batch means).
std::optional<double> error_bar_of(const std::vector<double>& values) {
  constexpr int64_t kShortestRun = 4;
  // With fewer runs, the interval is wider than any figure that it could belong to.
  constexpr int64_t kFewestRuns = 4;
  constexpr int64_t kMostRuns = 16;
  const int64_t count = std::ssize(values);
  const int64_t runs = std::min(count / kShortestRun, kMostRuns);
  if (runs < kFewestRuns) return std::nullopt;
  std::vector<double> means;
  for (int64_t run = 0; run < runs; ++run)
    means.push_back(
        analysis::mean_of({values.begin() + count * run / runs, values.begin() + count * (run + 1) / runs}));
  return analysis::mean_bound(means) - analysis::mean_of(means);
}

}  // namespace

void Predictions::add(const Tensor& reference, const Tensor& tested, std::span<const generate::Token> following) {
  const int64_t count = reference.shape()[0];
  const int64_t known = std::min(count, std::ssize(following));
  const auto grown = [](std::vector<double>& list, int64_t more) {
    list.resize(list.size() + more);
    return std::span(list).last(more);
  };
  const std::span divergences = grown(divergences_, count);
  const std::span agreements = grown(agreements_, count);
  const std::span clear_misses = grown(clear_misses_, count);
  const std::span reference_losses = grown(reference_losses_, known);
  const std::span added_losses = grown(added_losses_, known);
  parallel_for(count, 1, [&](int64_t row, int64_t /*end*/) {
    const Distribution wanted(generate::rows_of(reference, row, 1).values<float>());
    const Distribution found(generate::rows_of(tested, row, 1).values<float>());
    agreements[row] = wanted.top == found.top ? 1 : 0;
    clear_misses[row] = 2 * wanted.chances[found.top] >= wanted.chances[wanted.top] ? 0 : 1;
    double divergence = 0;
    for (size_t i = 0; i < wanted.chances.size(); ++i)
      divergence += wanted.chances[i] * (wanted.log_chance(i) - found.log_chance(i));
    divergences[row] = divergence;
    if (row >= known) return;
    reference_losses[row] = -wanted.log_chance(following[row]);
    added_losses[row] = wanted.log_chance(following[row]) - found.log_chance(following[row]);
  });
}

double Predictions::divergence() const { return analysis::mean_of(divergences_); }

void Predictions::report(const std::string& name, analysis::Report& report) const {
  report.figures.push_back({"kl_divergence", name, divergence(), error_bar_of(divergences_)});
  report.figures.push_back({"top_token_agreement", name, analysis::mean_of(agreements_), error_bar_of(agreements_)});
}

void Predictions::report_perplexity(analysis::Report& report) const {
  const double ratio = tested_perplexity() / reference_perplexity();
  std::optional<double> error = error_bar_of(added_losses_);
  if (error) *error *= 100 * ratio;
  report.figures.push_back({"perplexity", "float", reference_perplexity()});
  report.figures.push_back({"perplexity", "quantized", tested_perplexity()});
  report.figures.push_back({"perplexity_rise", "quantized", 100 * (ratio - 1), error});
}

void Predictions::judge(bool is_strict, analysis::Verdict& verdict) const {
  constexpr double kMostClearMisses = 0.02;
  verdict.requirement += is_strict ? format("; and on whole answers, at most {}% of top tokens that are clearly wrong",
                                            100 * kMostClearMisses)
                                   : format("; and on whole answers, a KL divergence of at most {}", kMostDivergence);
  // One miss says little among few tokens.
  const double misses = std::reduce(clear_misses_.begin(), clear_misses_.end());
  if (is_strict && misses > std::max(kMostClearMisses * static_cast<double>(clear_misses_.size()), 1.0))
    verdict.problems.push_back(
        format("on whole answers, {} of {} top tokens are clearly wrong", misses, clear_misses_.size()));
  if (!(divergence() <= kMostDivergence))
    verdict.problems.push_back(format("whole answers have a KL divergence of {:.2f}", divergence()));
}

double Predictions::reference_perplexity() const { return std::exp(analysis::mean_of(reference_losses_)); }
double Predictions::tested_perplexity() const {
  return reference_perplexity() * std::exp(analysis::mean_of(added_losses_));
}

}  // namespace hexcast::llm
