#pragma once

#include "hexcast/analysis/figures.h"
#include "hexcast/analysis/output_traits.h"

namespace hexcast::analysis {

/// Puts the top-k rows of the tested outputs into the reference's order. A reference row without a match is copied into
/// the tested output, and counts as wrong. Returns, for each output, the share of rows that have a match.
std::vector<Share> match_top_k_rows(const std::vector<OutputTraits>& traits, const Tensors& reference, Tensors& tested);

}  // namespace hexcast::analysis
