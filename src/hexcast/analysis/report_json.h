#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/base/json.h"

namespace hexcast::analysis {

/// The content of report.json.
Json to_json(const Report& report);

}  // namespace hexcast::analysis
