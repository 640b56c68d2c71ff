#include "hexcast/llm/target.h"

#include <cmath>
#include <ranges>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/blocks.h"
#include "hexcast/llm/check.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/llm/quantized.h"

namespace hexcast::llm {
namespace {

/// Measures quantized models on the held-out tokens.
class HeldOutText {
 public:
  explicit HeldOutText(const TargetSearch& job) : job_(job) {
    constexpr int64_t kLongestWindow = 512;
    // The float model's logits stay in memory.
    constexpr int64_t kMostLogits = 1 << 28;
    const int64_t length = std::min(job.windows.shape()[1], kLongestWindow);
    const int64_t most = std::max<int64_t>(kMostLogits / (length * job.config.vocabulary), 1);
    for (int64_t i = 0; i < std::min(job.windows.shape()[0], most); ++i) {
      generate::Tokens& tokens = windows_.emplace_back(generate::rows_of(job.windows, i, 1).to_vector<int32_t>());
      tokens.resize(length);
      wanted_.push_back(float_logits(job.config, job.reference, tokens));
    }
  }

  TargetResult measure(const ir::Graph& quantized) const {
    const int64_t length = std::ssize(windows_.front());
    const ir::Graph graph = quantized_graph(job_.config, quant::QuantizedNodes::of(quantized), {length, length});
    const generate::Method method = host_method(graph);
    Predictions predictions;
    double noise_share = 0;
    Progress progress("Judging", windows_.size());
    for (size_t i = 0; i < windows_.size(); ++i, progress.step()) {
      generate::Decoder({method}, {.window = job_.config.window}).feed(windows_[i], [&](const Tensor& logits) {
        predictions.add(wanted_[i], logits, std::span(windows_[i]).subspan(1));
        noise_share += std::pow(10, -centred_sqnr_db(wanted_[i], logits) / 10) / static_cast<double>(windows_.size());
      });
    }
    return {job_.target, length * std::ssize(windows_), analysis::decibels_of(noise_share), predictions.divergence(),
            std::log(predictions.tested_perplexity() / predictions.reference_perplexity())};
  }

 private:
  const TargetSearch& job_;
  std::vector<generate::Tokens> windows_;
  Tensors wanted_;
};

/// The rise in the loss is proportional to the noise, so its margin is in dB too.
double margin_db_of(const TargetResult& result) {
  const Target& target = result.target;
  const double by_sqnr = target.sqnr_db ? result.sqnr_db - *target.sqnr_db : ir::kInfinity;
  if (!target.perplexity_rise) return by_sqnr;
  const double share = std::log1p(result.perplexity_rise() / 100) / std::log1p(*target.perplexity_rise / 100);
  return std::min(by_sqnr, analysis::decibels_of(share));
}

/// If no mix is small enough, returns the smallest.
search::Outcome most_accurate_within_size(const search::Space& space, const quant::Recipe& recipe,
                                          const TargetSearch& job) {
  const auto unmeasured = [](const ir::Graph&, const search::Target&) { return search::Judgement(); };
  const search::Search search(space, recipe, {unmeasured, unmeasured});
  const quant::Scheme* base = &quant::find_scheme(recipe.options.scheme.name);
  const search::Steps steps = space.steps_to_16a8w(search.attempt({base, {}}, {}).graph, {});
  const auto with_steps = [&](int64_t count) {
    return search.attempt({base, {steps.begin(), steps.begin() + count}}, {});
  };
  const auto fits = [&](int64_t count) {
    return static_cast<double>(job.size_of(quant::QuantizedNodes::of(with_steps(count).graph))) <=
           1e6 * job.target.megabytes.value();
  };
  const Ints counts = sequence(1, std::ssize(steps) + 1);
  return with_steps(std::ranges::partition_point(counts, fits) - counts.begin());
}

}  // namespace

double TargetResult::perplexity_rise() const { return 100 * std::expm1(std::max(added_loss, divergence)); }

void TargetResult::add_to(analysis::Report& report) const {
  report.figures.push_back({"held_out_sqnr_db", "quantized", sqnr_db});
  report.figures.push_back({"held_out_perplexity_rise", "quantized", perplexity_rise()});
  analysis::Verdict& verdict = report.verdict.value();
  const auto add_miss = [&](const std::string& figure) {
    verdict.problems.push_back(format(
        "the quantized model has {} on those tokens, although each layer that no rule sets has 8-bit weights", figure));
  };
  std::vector<std::string> aims;
  if (target.sqnr_db) {
    aims.push_back(format("a target of {} dB", *target.sqnr_db));
    if (!(sqnr_db >= *target.sqnr_db)) add_miss(analysis::describe_sqnr(sqnr_db));
  }
  if (target.perplexity_rise) {
    aims.push_back(format("a rise in perplexity of at most {}%", *target.perplexity_rise));
    if (!(perplexity_rise() <= *target.perplexity_rise)) add_miss(format("a rise of {:.3g}%", perplexity_rise()));
  }
  if (target.megabytes)
    verdict.requirement = format("a size of at most {} MB, and {}", *target.megabytes, verdict.requirement);
  if (aims.empty()) return;
  verdict.requirement = format("{} on {} of the calibration text that were held out, and {}", join(aims, " and "),
                               count_of(token_count, "token"), verdict.requirement);
}

std::pair<search::Outcome, TargetResult> search_for_target(const search::Space& space, const quant::Recipe& recipe,
                                                           const TargetSearch& job) {
  const HeldOutText text(job);
  const auto measure = [&](const ir::Graph& quantized, const search::Target&) {
    const TargetResult result = text.measure(quantized);
    return search::Judgement{margin_db_of(result), result.sqnr_db};
  };
  // The NPU is a little less exact than the host engine, and other text differs from these tokens.
  constexpr double kSpareDb = 1;
  search::Outcome found = job.target.sqnr_db || job.target.perplexity_rise
                              ? search::Search(space, recipe, {measure, measure}).run({{}, kSpareDb})
                              : most_accurate_within_size(space, recipe, job);
  const TargetResult result = text.measure(found.graph);
  return {std::move(found), result};
}

}  // namespace hexcast::llm
