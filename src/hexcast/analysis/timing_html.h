#pragma once

#include "hexcast/analysis/timing.h"

namespace hexcast::analysis {

/// The report's sections on where the time goes, and its graph.
std::string timing_sections(const Timing& timing);

}  // namespace hexcast::analysis
