#pragma once

#include "hexcast/analysis/figures.h"
#include "hexcast/analysis/output_traits.h"

namespace hexcast::analysis {

/// Puts the top-k rows of the tested outputs into the order of the reference's. A row of the reference that has no
/// match stands in for itself, and counts against the result: for each output, the share of rows that have one.
std::vector<Share> match_top_k_rows(const std::vector<OutputTraits>& traits, const Tensors& reference, Tensors& tested);

}  // namespace hexcast::analysis
