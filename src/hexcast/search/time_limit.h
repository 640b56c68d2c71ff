#pragma once

#include "hexcast/search/search.h"

namespace hexcast::search {

/// Compiles mixes, which are sorted by their rough times, until it has tried the finest within the limit. Returns the
/// ratio of a compiled time to its rough time, from near that limit.
double find_finest_that_fits(const std::vector<Mix>& mixes, double milliseconds,
                             const std::function<double(const Mix&)>& compiled_time_of);

}  // namespace hexcast::search
