#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/base/json.h"

namespace hexcast::analysis {

/// The content of report.json.
Json to_json(const Report& report);
Json to_json(const Latency& latency);

/// Has a list for each form, in COCO's format for results.
Json to_coco_results(const std::vector<FormDetections>& forms);

}  // namespace hexcast::analysis
