#pragma once

#include "hexcast/analysis/errors.h"
#include "hexcast/pipeline/model.h"
#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// Sets the rewritten graph against the right answers, which come from what `reference` names. If they differ, it
/// says whether the import or a pass is the cause, and which.
std::optional<std::string> audit(const Model& model, const quant::Samples& samples, const std::vector<Tensors>& answers,
                                 const std::string& reference);

/// Says so if the graph as imported does not give the answers of what `reference` names.
std::string describe_import_mismatch(const std::string& reference, double sqnr_db);

/// The SQNR of the worst output, if two right programs would be closer.
std::optional<double> mismatch_in(const analysis::Errors& errors, double least_db);

}  // namespace hexcast::pipeline
