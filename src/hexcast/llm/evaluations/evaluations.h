#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/host.h"
#include "hexcast/llm/preview.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::llm {

/// One model in its float, quantized and compiled forms, and what to measure it on. Any form but the float one may be
/// null.
struct Subject {
  Config config;
  generate::Language language;
  GraphMaker floats;
  GraphMaker quantized;
  /// Returns the compiled model's logits, as generate::logits_of does.
  std::function<Tensor(const generate::Tokens& prompt, const generate::Tokens& further)> compiled;
  /// Measures the quantized model's blocks on these tokens.
  std::function<std::vector<analysis::Layer>(const generate::Tokens& tokens)> probe_blocks;
  int64_t prefill_tokens = 1;

  std::string prompt;
  Path text_file;
  std::string compiled_on = qnn::kHostPlace;
};

/// An evaluation adds its figures to the report.
using Evaluation = void (*)(const Subject& subject, analysis::Report& report);

/// For an unknown name, throws a UsageError that lists the known ones.
Evaluation find_evaluation(std::string name);

void evaluate_own(const OwnEvaluation& evaluation, const Subject& subject, analysis::Report& report);

/// Compares the next-token predictions of two models, averaged over positions.
class Predictions {
 public:
  /// Adds both models' logits [count, vocabulary]. `following` has the true next tokens, possibly fewer than `count`.
  void add(const Tensor& reference, const Tensor& tested, std::span<const generate::Token> following = {});

  /// Adds the KL divergence and the agreement of the top tokens, under this name.
  void report(const std::string& name, analysis::Report& report) const;
  /// Adds both perplexities, and the rise in percent.
  void report_perplexity(analysis::Report& report) const;
  double divergence() const;
  /// Adds a problem if the predictions are those of a broken model. With `is_strict`, the top tokens must agree too.
  void judge(bool is_strict, analysis::Verdict& verdict) const;
  double reference_perplexity() const;
  double tested_perplexity() const;

 private:
  /// These three lists have an entry for each position.
  std::vector<double> divergences_;
  std::vector<double> agreements_;
  /// It is 1 where the tested model's top token is less than half as likely as the reference's, to the reference.
  std::vector<double> clear_misses_;
  /// These two have one for each position whose next token is known.
  std::vector<double> reference_losses_;
  std::vector<double> added_losses_;
};

}  // namespace hexcast::llm
