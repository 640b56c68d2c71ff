#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/generate/chat.h"
#include "hexcast/generate/compiled_decoder.h"
#include "hexcast/llm/quantized.h"
#include "hexcast/quant/recipe.h"

namespace hexcast::llm {

/// Which methods a .pte has, and how they are stored.
struct Methods {
  /// The number of tokens in one prefill step, or 0 for a .pte with only kv_forward.
  int64_t prefill_tokens = 0;
  bool share_weights = true;
  /// The number of shards, or 0 for the fewest that fit.
  int64_t shards = 0;
  /// The other ways to run the nodes that the NPU gets wrong.
  std::vector<quant::Repair> repairs = {};
  /// Each context has its own methods. They are in ascending order.
  Ints contexts = {};

  int64_t count() const { return std::ssize(contexts) * (prefill_tokens > 0 ? 2 : 1); }
};

struct SizePlan {
  uint64_t bytes;
  /// The tensors after which a shard ends.
  std::vector<std::string> cuts;
};

/// Estimates the compiled size and chooses the shards, without compiling.
SizePlan plan_size(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods);

/// The methods for decoding and for prefill in each context, before any repairs are applied.
ir::Module module_of(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods);

/// The masks, the KV cache and the logits stay quantized, as ExecuTorch's runners expect. Embeddings are floats.
/// The form follows from the longest context, so that all methods and their twins have the same.
compiler::Options options_for(const Config& config, const quant::QuantizedNodes& nodes, compiler::Options options);

struct CompiledProgram {
  /// The decoder has the constant methods that ExecuTorch's runner and scripts read. There is no vision encoder.
  generate::Programs programs;
  std::string sdk_version;
  /// The compiler's cost estimates, by method name.
  std::map<std::string, qnn::Costs> costs;
  std::map<std::string, Latency> latencies;
  compiler::Coverage coverage;
};

CompiledProgram compile_program(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods,
                                const compiler::Options& options);

/// Adds get_bos_id, get_eos_id and, for all stop tokens, get_eos_ids. A model without such a token has no such method.
void add_token_ids(const generate::Language& language, pte::Program& program);

}  // namespace hexcast::llm
