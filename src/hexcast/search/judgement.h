#pragma once

#include "hexcast/search/judge.h"

namespace hexcast::search {

/// What a quantized model must reach, beside the drops that the judge's scorers allow.
struct Target {
  analysis::Requirement requirement;
  /// By how many dB each figure must clear its limit.
  double spare_db = 0;
};

/// How a quantized graph does on the judge's samples.
struct Judgement {
  /// The margin of the figure that is nearest to its limit.
  double margin_db = 0;
  /// The SQNR of the worst output, on the measured samples.
  double sqnr_db = 0;
  /// The drop in the score that is a target, and the part of that drop that is not allowed.
  double drop = 0;
  double excess_drop = 0;
  /// The samples to probe the layers on. The worst come first, as a large model can be probed on only one or two.
  quant::Samples hardest_samples = {};

  bool meets(const Target& target) const { return margin_db >= target.spare_db && excess_drop <= 1e-9; }
};

Judgement judgement_of(const Judge& judge, const ir::Graph& quantized, const Target& target);

}  // namespace hexcast::search
