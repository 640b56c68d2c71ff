#pragma once

#include <functional>

#include "hexcast/analysis/report.h"
#include "hexcast/llm/weights.h"
#include "hexcast/quant/transplant.h"
#include "hexcast/search/search.h"

namespace hexcast::llm {

/// What the scheme "auto" must reach. The accuracy is measured on tokens that calibration has not seen.
struct Target {
  /// Of the logits, without each row's mean.
  std::optional<double> sqnr_db = std::nullopt;
  /// In percent.
  std::optional<double> perplexity_rise = std::nullopt;
  /// Of the .pte. If this is the only limit, the search takes the most accurate model within it.
  std::optional<double> megabytes = std::nullopt;

  bool is_given() const { return sqnr_db || perplexity_rise || megabytes; }
};

/// What a quantized model reached on the host engine, on the held-out tokens.
struct TargetResult {
  Target target;
  int64_t token_count = 0;
  double sqnr_db = 0;
  double divergence = 0;
  /// The logarithm of the quantized model's perplexity by the float model's.
  double added_loss = 0;

  /// Returns the rise in perplexity that the target is held against, in percent. A few tokens can show a small rise by
  /// luck, so it is at least the rise that the KL divergence predicts.
  double perplexity_rise() const;
  /// Adds the requirement, the figures and the misses.
  void add_to(analysis::Report& report) const;
};

struct TargetSearch {
  const Config& config;
  /// The float model that the candidates are held against.
  const Weights& reference;
  /// The held-out tokens, as [count, length].
  Tensor windows;
  Target target;
  /// Predicts the bytes of a candidate's .pte.
  std::function<uint64_t(const quant::QuantizedNodes&)> size_of;
};

/// Chooses the layers that get 8-bit weights.
std::pair<search::Outcome, TargetResult> search_for_target(const search::Space& space, const quant::Recipe& recipe,
                                                           const TargetSearch& job);

}  // namespace hexcast::llm
