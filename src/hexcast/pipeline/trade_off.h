#pragma once

#include "hexcast/pipeline/quantizer.h"

// Chooses among the mixes of `Search::trade_offs`, by the latency that is predicted for them once they are compiled.

namespace hexcast::pipeline {

/// Exports, compiles and checks an outcome of the search.
using Build = std::function<Quantized(const search::Outcome&)>;

struct Choice {
  search::Outcome outcome;
  Quantized quantized;
};

/// Returns the most accurate model within the time. If there is none, returns the fastest, with a problem in its
/// verdict.
Choice most_accurate_within(double milliseconds, search::Search& search, const search::Target& target,
                            const Build& build);

/// Adds a problem to the verdict if the predicted latency is too long.
void require_latency(const Compiled& compiled, double milliseconds, analysis::Verdict& verdict);

/// Returns a few models, each of which is slower and more accurate than the one before it. None is ruined, and none has
/// a fault of the NPU without a repair. `chosen` is among them, unless another beats it in both. A model beyond
/// `most_milliseconds` has that problem in its verdict.
std::vector<Quantized> find_frontier(const Quantized& chosen, search::Search& search, const search::Target& target,
                                     const Build& build, std::optional<double> most_milliseconds);

}  // namespace hexcast::pipeline
