#pragma once

#include "hexcast/analysis/report.h"

namespace hexcast::analysis {

/// Draws the boxes on a detector's worst images. It is empty for any other model.
std::string draw_worst_images(const Report& report);

}  // namespace hexcast::analysis
