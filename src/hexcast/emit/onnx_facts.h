#pragma once

#include "hexcast/formats/onnx/model.h"
#include "hexcast/formats/pte/facts.h"

namespace hexcast::emit {

/// What a compiled ONNX model says about itself, as JSON in its metadata.
struct OnnxFacts {
  pte::Facts facts;
  /// So many of the last inputs are buffers, whose next values are the last outputs.
  size_t buffer_count = 0;
  uint32_t vtcm_mb = 0;
};

void add_facts(const OnnxFacts& facts, onnx::Model& model);
/// Returns nothing for another tool's model.
std::optional<OnnxFacts> facts_in(const onnx::Model& model);

}  // namespace hexcast::emit
