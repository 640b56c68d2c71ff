#pragma once

#include "hexcast/compiler/methods.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/quantized.h"

namespace hexcast::llm {

/// Which methods a .pte has, and how they are stored.
struct Methods {
  /// 0 for kv_forward alone.
  int64_t prefill_tokens = 0;
  bool share_weights = true;
  /// 0 for the fewest that fit.
  int64_t shards = 0;
};

struct SizePlan {
  uint64_t bytes;
  /// The tensors after which a shard ends.
  std::vector<std::string> cuts;
};

/// Without compiling.
SizePlan plan_size(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods);

/// With the constant methods that ExecuTorch's runner and scripts read.
compiler::CompiledMethods compile_program(const Config& config, const quant::QuantizedNodes& nodes,
                                          const Methods& methods, const SizePlan& plan,
                                          const compiler::Options& options);

/// Adds get_bos_id, get_eos_id and, for all stop tokens, get_eos_ids. A model without such a token has no such method.
void add_token_ids(const generate::Language& language, pte::Program& program);

}  // namespace hexcast::llm
