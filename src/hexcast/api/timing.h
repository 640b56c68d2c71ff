#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/compiler/compiler.h"

namespace hexcast::api {

/// Describes a compiled method's nodes for the report, beside the errors of its layers.
analysis::Timing timing_of(const compiler::CompiledMethod& method, const std::vector<analysis::Layer>& layers);

}  // namespace hexcast::api
