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
  /// If empty, the scheme is "auto" when a target is given, or else the recipe's, or else "16a8w".
  std::string scheme = {};
  int kv_bits = 0;
  Path calibration = {};
  std::optional<int64_t> calibration_tokens = std::nullopt;
  std::string mode = "hybrid";
  int64_t prefill_tokens = 32;
  int64_t context = 512;
  bool share_weights = true;
  /// With 0, there are as many shards as keep the compiler within 8 GB.
  int64_t shards = 0;
  /// ExecuTorch uses shared memory only for a .pte that asks for it.
  bool shared_buffer = true;
  QnnOptions qnn = {};
  bool use_cache = true;
  /// A build that `llm_run` or `llm_eval` starts never checks the compiled model.
  std::optional<size_t> emulated_samples = std::nullopt;
  Path recipe = {};
  std::optional<double> target_sqnr_db = std::nullopt;
  /// Each gets methods of its own, over the same weights. A short chat then runs in a short context.
  Ints shorter_contexts = {};
  /// The HTP performance mode that the .pte asks for, numbered as in ExecuTorch.
  int performance_mode = 2;
  std::vector<std::string> calibration_images = {};
  /// In percent.
  std::optional<double> target_perplexity_rise = std::nullopt;
  std::optional<double> target_megabytes = std::nullopt;

  /// The options that `llm run` and `llm eval` have too.
  void declare_shared(OptionList& options) {
    source.declare(options);
    declare_output_folder(output_folder, options);
    chip.declare(options);
    options.add(&scheme, "ptq", "16a8w, 16a4w, 16a4w_block, or auto, which mixes 4-bit and 8-bit layers")
        .defaults_to("16a8w");
    options.add(&target_sqnr_db, "target_sqnr", "The SQNR of the logits, in dB, that auto must reach")
        .defaults_to("20")
        .positive();
    options
        .add(&target_perplexity_rise, "target_perplexity_rise",
             "The rise in perplexity, in percent, that auto may cause")
        .positive();
    options.add(&target_megabytes, "target_size", "The largest .pte, in MB, that auto may write").positive();
    options.add(&recipe, "recipe", "A TOML file that sets the precision of single layers");
    options.add(&kv_bits, "kv_bits", "The KV cache's bits, 8 or 16").defaults_to("16, where the chip can");
    options.add(&calibration, "calibration", "Text, or chats in a .jsonl").defaults_to("text that the model writes");
    options.add(&calibration_tokens, "calibration_tokens", "How many tokens of that text to use")
        .defaults_to("8192; 16384 for a small model with 4-bit weights");
    options.add(&calibration_images, "calibration_images", "Photos or their folders, for a model with images")
        .defaults_to("images that hexcast draws");
    options.add(&mode, "model_mode", "hybrid, with a method for prefill, or kv");
    options.add(&prefill_tokens, "prefill_ar_len prefill_seq_len", "The tokens in one step of prefill");
    options.add(&context, "max_seq_len kv_seq_len max_context_len", "The context, in tokens");
    options.add(&shorter_contexts, "shorter_contexts",
                "Further contexts, as in 512,1024, for a text that is still short");
    options.add(&share_weights, "no_weight_sharing", "Twice the size, but the emulator loads the file").inverted();
    options.add(&shards, "num_sharding", "The least number of context binaries")
        .defaults_to("one for each 260M weights, up to 6");
    options.add(&shared_buffer, "shared_buffer", "Pass inputs and outputs in memory that the app shares with the NPU")
        .defaults_to("on");
    options.add(&performance_mode, "htp_performance_mode", qnn::kPerformanceModeHelp)
        .within(0, qnn::kLastPerformanceMode);
    options.add(&use_cache, "no_cache", "Neither read nor write the cache of earlier results").inverted();
    qnn.declare(options);
  }

  void declare(OptionList& options) {
    declare_shared(options);
    options.add(&emulated_samples, "emulate", "0 skips the check on the emulator").defaults_to("1");
  }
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
  NodeNotes on_cpu = {};
  /// Empty unless the scheme is "auto".
  Path recipe = {};
  /// All contexts, in ascending order.
  Ints contexts = {};
  /// For a model with an encoder, such as T5, this has each method's scheme and figures.
  std::optional<BuildResult> encoder_and_decoder = std::nullopt;
  /// For a model with images.
  std::optional<BuildResult> vision_encoder = std::nullopt;
  /// By method.
  std::map<std::string, Latency> latencies = {};
  /// The tokens of one prefill step, or 0 without a method for prefill.
  int64_t prefill_tokens = 0;
};

/// The cache keeps each finished block, so an interrupted build goes on where it stopped.
LlmBuildResult llm_build(const LlmBuildOptions& options);

/// The model to run or measure. If `build.source.model` is a bundle, that is taken; else one is built first.
struct LlmChoice {
  LlmBuildOptions build = {};
  /// A ready .pte, or its folder. One of ExecuTorch's takes its tokenizer from `build.source`, or from beside it.
  Path ready = {};
  /// The .pte runs there, in place of the host engine or the emulator. Perplexity stays on the host.
  DeviceOptions device = {};

  void declare(OptionList& options) {
    build.declare_shared(options);
    options.find("artifact")->help = "A bundle; or a Hugging Face folder or hub name, to build one first";
    options.add(&ready, "pre_gen_pte", "A ready .pte or its folder, hexcast's or ExecuTorch's");
    device.declare(options);
  }
};

/// A bundle is ready. A .pte is ready too, but has nothing with it. A checkpoint runs in floats, or is built first.
enum class LlmForm : uint8_t { Bundle, Pte, Checkpoint };

LlmForm form_of(const LlmChoice& choice);

struct LlmRunOptions {
  LlmChoice model = {};
  /// If empty, the first that there is: the host engine, or else the emulator.
  std::string place = {};
  /// Once these are used up, `next_prompt` is asked until it has none.
  std::vector<std::string> prompts = {};
  std::function<std::optional<std::string>()> next_prompt = nullptr;
  std::string system_prompt = {};
  bool is_raw = false;
  double temperature = 0.8;
  double top_p = 0.9;
  std::optional<uint64_t> seed = std::nullopt;
  int64_t most_tokens = 0;
  bool ignore_eos = false;
  /// Receives each answer as it grows, in whole characters, and then a line break.
  std::function<void(const std::string&)> on_text = nullptr;
  Path logits_file = {};
  /// Speculative decoding, with drafts from n-grams of the text, and from a smaller model's bundle.
  bool speculate = false;
  Path draft = {};
  /// They go with the first prompt.
  std::vector<std::string> images = {};

  void declare(OptionList& options) {
    options.add(&prompts, "prompt", "The user's message, or several").defaults_to("read from standard input");
    options.add(&images, "image", "A JPEG or PNG image, or several, for the first prompt");
    options.add(&system_prompt, "system_prompt", "The system message of the chat");
    options.add(&is_raw, "raw", "Continue the prompt as it is, without the chat template");
    options.add(&place, "on", "host (the quantized model), emulator (the compiled one) or float").defaults_to("host");
    options.add(&temperature, "temperature", "0 always takes the likeliest token");
    options.add(&top_p, "top_p", "Draw from the fewest tokens with this much probability");
    options.add(&seed, "seed", "The seed of the draws, for the same answer again");
    options.add(&most_tokens, "seq_len", "The limit on the tokens of one prompt and its answer together")
        .defaults_to("the context");
    options.add(&ignore_eos, "ignore_eos", "Go on past the answer's end");
    options.add(&logits_file, "save_logits", "A .pt file for the logits of the answers' tokens");
    options.add(&speculate, "speculate", "Guess tokens from n-grams of the text, and verify the guesses in one step");
    options.add(&draft, "draft", "The bundle of a smaller model with the same tokenizer, which guesses tokens");
    model.declare(options);
  }
};

struct LlmAnswer {
  std::string text;
  std::vector<int32_t> prompt_tokens;
  std::vector<int32_t> tokens;
  /// Whether it ran out of room before the model had ended it.
  bool is_cut = false;
  generate::Timings timings;
  /// The calls of the model that gave the tokens, of which the prompt's last call is the first.
  int64_t steps = 0;
  int64_t draft_steps = 0;
  /// How many tokens of the chat the model no longer sees.
  int64_t evicted_tokens = 0;
};

struct LlmRunResult {
  std::optional<LlmBuildResult> built;
  std::string ran_on;
  std::vector<LlmAnswer> answers;
  /// If it is false, the timings say nothing of a device's speed.
  bool ran_on_device = false;
};

LlmRunResult llm_run(const LlmRunOptions& options);

struct LlmEvalOptions {
  LlmChoice model = {};
  /// "sqnr", "answers" and "perplexity". If empty: the first, the second for a decoder's bundle, and the third if there
  /// is a text.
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
  std::vector<std::string> images = {};

  void declare(OptionList& options) {
    options.add(&methods, "eval_methods", "Any of sqnr, answers and perplexity")
        .defaults_to("all that the model and the flags allow");
    options.add(&prompt, "prompt", "The prompt for the SQNR").defaults_to("ExecuTorch's");
    options.add(&text, "text", "The text for the perplexity");
    options.add(&images, "image", "Photos or their folders, on which to compare whole answers");
    options.add(&float_model, "float", "The float model's folder or hub name")
        .defaults_to("the one that the bundle records");
    options.add(&emulate, "no_emulate", "Leave out the compiled model, which is slow").inverted();
    model.declare(options);
    options.add(&report_folder, "output_folder", "").defaults_to("the bundle's folder");
  }
};

struct LlmEvalResult {
  std::optional<LlmBuildResult> built;
  CompareResult compared;
};

LlmEvalResult llm_eval(const LlmEvalOptions& options);

}  // namespace hexcast
