#pragma once

#include "hexcast/analysis/errors.h"
#include "hexcast/pipeline/model.h"
#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// Compares the rewritten graph's outputs with the right answers, whose source `reference` names. If they differ,
/// returns a message that blames the import or names the pass.
std::optional<std::string> audit(const Model& model, const quant::Samples& samples, const std::vector<Tensors>& answers,
                                 const std::string& reference);

/// Returns the message for a graph as imported that does not give the answers of `reference`.
std::string describe_import_mismatch(const std::string& reference, double sqnr_db);

/// Returns the SQNR of the worst output, if it differs more than two correct implementations would.
std::optional<double> mismatch_in(const analysis::Errors& errors, double least_db);

}  // namespace hexcast::pipeline
