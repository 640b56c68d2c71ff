#pragma once

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {

/// For each window along one axis, the positions that it covers inside the tensor.
using Windows = std::vector<Ints>;

/// Returns the maxima of any windows along the last axes, and their flat indices within those axes.
Vars maximum_of(Var x, const std::vector<Windows>& windows);

}  // namespace hexcast::aten
