#pragma once

#include "hexcast/api/saving.h"
#include "hexcast/pipeline/quantizer.h"

namespace hexcast::api {

/// Stages each model of the frontier with its recipe, and their plot, and enters them in the result.
void save_frontier(const std::vector<pipeline::Quantized>& models, const compiler::Options& options,
                   const Provenance& provenance, const FileNames& names, const Path& made_from, OutputFolder& folder,
                   BuildResult& result);

}  // namespace hexcast::api
