#pragma once

#include "hexcast/api/common.h"
#include "hexcast/quant/samples.h"

namespace hexcast::api {

/// Adds each layer's figures to a report, from the forms that the options name, on some of the samples.
void add_layers(const CompareOptions& options, const quant::Samples& samples, analysis::Report& report);

}  // namespace hexcast::api
