#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/generate/timings.h"
#include "hexcast/llm/preview.h"
#include "hexcast/llm/source.h"

// The public library for language models.

namespace hexcast {

struct LlmBuildOptions {
  llm::Source source = {};
  Path output_folder = "output_llm";
  ChipChoice chip = {};
  /// 16a8w, 16a4w or 16a4w_block.
  std::string scheme = "16a8w";
  /// 8 or 16; 0 for the most that the chip can do.
  int kv_bits = 0;
  /// Text, or chats in JSONL. If empty, the model writes its own.
  Path calibration = {};
  int64_t calibration_tokens = 8192;
  /// "hybrid" has prefill_forward beside kv_forward; "kv" has only that.
  std::string mode = "hybrid";
  int64_t prefill_tokens = 32;
  int64_t context = 512;
  /// Without, the file is twice as large, but loads on the emulator.
  bool share_weights = true;
  /// The least number of binaries; 0 for as many as keep the compiler within 8 GB.
  int64_t shards = 0;
  bool shared_buffer = false;
  QnnOptions qnn = {};
  /// Takes from the cache what an earlier build quantized or compiled.
  bool use_cache = true;
  /// With 0, the compiled model is not checked. A build that `llm_run` or `llm_eval` starts never checks it.
  std::optional<size_t> emulated_samples = std::nullopt;
};

struct LlmBuildResult {
  Path bundle;
  Path pte;
  Path quantized;
  uint64_t size = 0;
  uint64_t predicted_size = 0;
  int64_t shards = 1;
  std::string scheme;
  int kv_bits = 0;
  int64_t context = 0;
  int64_t calibration_tokens = 0;
  /// How many linear layers have weights of so many bits.
  std::map<int, size_t> layers_by_bits = {};
  std::string chip = {};
  std::string oldest_runtime = {};
  NodeNotes in_fp16 = {};
  /// By method.
  std::map<std::string, CostEstimate> estimates = {};
  /// With the verdict.
  analysis::Report report = {};
};

/// An interrupted build goes on where it stopped.
LlmBuildResult llm_build(const LlmBuildOptions& options);

/// The model to run or measure. If `build.source.model` is a bundle, that is taken; else one is built first.
struct LlmChoice {
  LlmBuildOptions build = {};
  /// A ready .pte, or its folder. One of ExecuTorch's takes its tokenizer from `build.source`, or from beside it.
  Path ready = {};
  /// The .pte runs there, in place of the host engine or the emulator. Perplexity stays on the host.
  DeviceOptions device = {};
};

/// A bundle is ready. A .pte is ready too, but has nothing with it. A checkpoint runs in floats, or is built first.
enum class LlmForm : uint8_t { Bundle, Pte, Checkpoint };

LlmForm form_of(const LlmChoice& choice);

struct LlmRunOptions {
  LlmChoice model = {};
  /// "host" for the quantized model, "emulator" for the compiled one, or "float". If empty, the first that there is.
  std::string place = {};
  /// The user's turns. Once these are used up, `next_prompt` is asked until it has none.
  std::vector<std::string> prompts = {};
  std::function<std::optional<std::string>()> next_prompt = nullptr;
  std::string system_prompt = {};
  /// Continues the prompt as it is, without the chat format.
  bool is_raw = false;
  double temperature = 0.8;
  double top_p = 0.9;
  std::optional<uint64_t> seed = std::nullopt;
  /// Of prompt and answer together; 0 for the whole context.
  int64_t most_tokens = 0;
  bool ignore_eos = false;
  /// Gets each answer as it grows, in whole characters, and then a line break.
  std::function<void(const std::string&)> on_text = nullptr;
  /// A .pt file for the logits that the answers' tokens were drawn from, as floats [tokens, vocabulary].
  Path logits_file = {};
};

struct LlmAnswer {
  std::string text;
  std::vector<int32_t> prompt_tokens;
  std::vector<int32_t> tokens;
  /// Whether it ran out of room before the model had ended it.
  bool is_cut = false;
  generate::Timings timings;
};

struct LlmRunResult {
  std::optional<LlmBuildResult> built;
  std::string ran_on;
  std::vector<LlmAnswer> answers;
  /// Else its times are no guide to one.
  bool ran_on_device = false;
};

LlmRunResult llm_run(const LlmRunOptions& options);

struct LlmEvalOptions {
  LlmChoice model = {};
  /// "sqnr" and "perplexity". If empty: the first, and the second too if there is a text.
  std::vector<std::string> methods = {};
  std::string prompt = "I would like to learn python, could you teach me with a simple example?";
  Path text = {};
  /// A folder or hub name, in place of the checkpoint that the bundle records. `build.source.lora` is its adapter.
  std::string float_model = {};
  bool emulate = true;
  /// If empty, the bundle's folder.
  Path report_folder = {};
  /// They run after the methods.
  std::vector<llm::OwnEvaluation> evaluations = {};
};

struct LlmEvalResult {
  std::optional<LlmBuildResult> built;
  CompareResult compared;
};

LlmEvalResult llm_eval(const LlmEvalOptions& options);

}  // namespace hexcast
