#pragma once

#include <cstdint>
#include <span>

namespace hexcast::kernels {

/// Adds the values to `counts`, whose equal bins run from -reach to reach. Zeros do not count, nor do NaNs and values
/// of `limit` or more in magnitude. All others must lie within the reach.
void count_bins(std::span<const float> values, double reach, float limit, std::span<int32_t> counts);

}  // namespace hexcast::kernels
