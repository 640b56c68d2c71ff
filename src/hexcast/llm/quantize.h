#pragma once

#include "hexcast/llm/quantized.h"
#include "hexcast/quant/memo.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::llm {

struct Precision {
  quant::Scheme scheme;
  int kv_bits = 16;
};

/// Quantizes one stage after the other, each on the results of the quantized ones before it. `windows` holds the
/// calibration tokens, as [count, length]. Each stage is saved in `scratch`. A stage that is already there, or in the
/// memo's cache, is not redone. `memo.source` identifies the float model.
quant::QuantizedNodes quantize_in_stages(const Config& config, const Weights& weights, const Precision& precision,
                                         const Tensor& windows, const Path& scratch, const quant::Memo& memo);

}  // namespace hexcast::llm
