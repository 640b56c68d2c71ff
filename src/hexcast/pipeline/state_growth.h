#pragma once

#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// The name of a float buffer that still grows over the last half of the samples, if there is one. Later calls would
/// take it beyond any calibrated range.
std::optional<std::string> find_growing_state(const ir::Graph& graph, const quant::Samples& samples);

}  // namespace hexcast::pipeline
