#include "hexcast/llm/evaluations/evaluations.h"

#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/llm/check.h"

namespace hexcast::llm {

// Each evaluation is defined in a file of its own.
void evaluate_sqnr(const Subject& subject, analysis::Report& report);
void evaluate_perplexity(const Subject& subject, analysis::Report& report);

Evaluation find_evaluation(std::string name) {
  const std::map<std::string, Evaluation> all = {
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

}  // namespace

void Predictions::add(const Tensor& reference, const Tensor& tested, std::span<const generate::Token> following) {
  std::vector<Predictions> rows(reference.shape()[0]);
  parallel_for(std::ssize(rows), 1, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      const Distribution wanted(generate::rows_of(reference, row, 1).values<float>());
      const Distribution found(generate::rows_of(tested, row, 1).values<float>());
      Predictions& own = rows[row];
      own.agreeing_ = wanted.top == found.top ? 1 : 0;
      own.clear_misses_ = 2 * wanted.chances[found.top] >= wanted.chances[wanted.top] ? 0 : 1;
      for (size_t i = 0; i < wanted.chances.size(); ++i)
        own.divergence_ += wanted.chances[i] * (wanted.log_chance(i) - found.log_chance(i));
      if (row >= std::ssize(following)) continue;
      own.reference_loss_ = -wanted.log_chance(following[row]);
      own.tested_loss_ = -found.log_chance(following[row]);
    }
  });
  for (const Predictions& row : rows) {
    divergence_ += row.divergence_;
    agreeing_ += row.agreeing_;
    clear_misses_ += row.clear_misses_;
    reference_loss_ += row.reference_loss_;
    tested_loss_ += row.tested_loss_;
  }
  positions_ += static_cast<double>(rows.size());
  predicted_ += static_cast<double>(std::min(rows.size(), following.size()));
}

void Predictions::report(const std::string& name, analysis::Report& report) const {
  report.figures.push_back({"kl_divergence", name, divergence()});
  report.figures.push_back({"top_token_agreement", name, agreeing_ / positions_});
}

void Predictions::judge(bool is_strict, analysis::Verdict& verdict) const {
  constexpr double kMostClearMisses = 0.02;
  verdict.requirement += is_strict ? format("; and on whole answers, at most {}% of top tokens that are clearly wrong",
                                            100 * kMostClearMisses)
                                   : format("; and on whole answers, a KL divergence of at most {}", kMostDivergence);
  // One miss says little among few tokens.
  if (is_strict && clear_misses_ > std::max(kMostClearMisses * positions_, 1.0))
    verdict.problems.push_back(
        format("on whole answers, {} of {} top tokens are clearly wrong", clear_misses_, positions_));
  if (!(divergence() <= kMostDivergence))
    verdict.problems.push_back(format("whole answers have a KL divergence of {:.2f}", divergence()));
}

double Predictions::reference_perplexity() const { return std::exp(reference_loss_ / predicted_); }
double Predictions::tested_perplexity() const { return std::exp(tested_loss_ / predicted_); }

}  // namespace hexcast::llm
