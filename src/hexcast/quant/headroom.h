#pragma once

#include "hexcast/quant/sharing.h"

// Fresh samples reach beyond the ranges that calibration has seen, and the further the fewer values it has seen.

namespace hexcast::quant {

/// At 16 bits, one clipped value of an unseen sample costs more than half a bit of precision does.
inline constexpr double kHeadroom = 1.5;

/// At 8 bits, that holds only while calibration has seen few values of the tensor. Below 1, it has seen enough.
double headroom_for(double value_count);

/// Multiplies both ends, within what the producer can give.
ir::Range with_headroom(ir::Range range, const ir::Node* producer, double factor);

/// By value: whether it leads, past the last layer, to an op that looks for its highest elements. The
/// rare high scores of a detector are its detections, so no observer of ours may clip them.
std::vector<bool> find_peaked_scores(const ir::Graph& graph);

/// A head with few outputs may go far beyond either end of its range, and across zero: a regressor's value, or the
/// score of a rare event. This widens such ranges by a share of the width that was `seen`.
void make_room_for_tails(const ir::Graph& graph, const Sharing& sharing, const std::vector<ir::Range>& seen,
                         size_t sample_count, const ir::Grid& grid, std::vector<ir::Range>& ranges);

}  // namespace hexcast::quant
