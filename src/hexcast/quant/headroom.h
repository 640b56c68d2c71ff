#pragma once

#include <map>

#include "hexcast/quant/sharing.h"
#include "hexcast/quant/statistics.h"

// Fresh samples exceed the ranges that calibration has seen. The fewer values it has seen, the further they do.

namespace hexcast::quant {

/// At 16 bits, one clipped value of an unseen sample costs more than half a bit of precision does.
inline constexpr double kHeadroom = 1.5;

/// With fewer values than this in all samples, a single clipped peak may ruin a tensor's SQNR.
inline constexpr int64_t kEnoughValues = 20'000;

/// Multiplies both ends of the range by the headroom, within the bounds of what the producer can give.
ir::Range with_headroom(ir::Range range, const ir::Node* producer);

/// Cuts a range to the values that the producer can give. The result still holds zero, as every encoding does.
ir::Range within_bounds(ir::Range range, const ir::Node* producer);

/// Returns, for each value, whether it leads, past the last layer, to an op that looks for its highest elements. The
/// rare high scores of a detector are its detections, so hexcast's own observers must not clip them.
std::vector<bool> find_peaked_scores(const ir::Graph& graph);

/// A head with few outputs, such as a regressor's value or the score of a rare event, may go far beyond either end of
/// its range, and across zero. This function widens such 16-bit ranges by a share of the width that was `seen`. On
/// any grid, it leaves room above peaked scores.
void make_room_for_tails(const ir::Graph& graph, const Sharing& sharing, const std::vector<ir::Range>& seen,
                         size_t sample_count, const ir::Grid& grid, std::vector<ir::Range>& ranges);

/// Widens the range of each tensor in `tails` to the peaks that many more samples would show. Heavy tails so cost
/// precision on the samples at hand, where the search for a target sees it and can take more bits.
void make_room_for_peaks(const ir::Graph& graph, const Sharing& sharing, const std::vector<ir::Range>& seen,
                         const std::map<ir::ValueId, Tails>& tails, size_t sample_count, const ir::Grid& grid,
                         std::vector<ir::Range>& ranges);

}  // namespace hexcast::quant
