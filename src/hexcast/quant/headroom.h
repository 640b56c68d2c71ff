#pragma once

#include "hexcast/quant/sharing.h"

// Fresh samples exceed the ranges that calibration has seen. The fewer values it has seen, the further they do.

namespace hexcast::quant {

/// At 16 bits, one clipped value of an unseen sample costs more than half a bit of precision does.
inline constexpr double kHeadroom = 1.5;

/// Returns the headroom at 8 bits, which pays only while calibration has seen few values of the tensor. A result below
/// 1 means that it has seen enough.
double headroom_for(double value_count);

/// Multiplies both ends of the range by the factor, within the bounds of what the producer can give.
ir::Range with_headroom(ir::Range range, const ir::Node* producer, double factor);

/// Returns, for each value, whether it leads, past the last layer, to an op that looks for its highest elements. The
/// rare high scores of a detector are its detections, so hexcast's own observers must not clip them.
std::vector<bool> find_peaked_scores(const ir::Graph& graph);

/// A head with few outputs, such as a regressor's value or the score of a rare event, may go far beyond either end of
/// its range, and across zero. This function widens such ranges by a share of the width that was `seen`.
void make_room_for_tails(const ir::Graph& graph, const Sharing& sharing, const std::vector<ir::Range>& seen,
                         size_t sample_count, const ir::Grid& grid, std::vector<ir::Range>& ranges);

}  // namespace hexcast::quant
