#include "hexcast/cli/command.h"
#include "hexcast/cli/llm_idle_flags.h"
#include "hexcast/cli/terminal.h"

namespace hexcast::cli {
namespace {

/// ExecuTorch's names for models on the hub. Its Llama names only stand beside --checkpoint.
const std::map<std::string, std::string> kKnownModels = {
    {"gemma3-1b", "google/gemma-3-1b-it"},      {"phi_4_mini", "microsoft/Phi-4-mini-instruct"},
    {"qwen2_5-0_5b", "Qwen/Qwen2.5-0.5B"},      {"qwen2_5-1_5b", "Qwen/Qwen2.5-1.5B"},
    {"qwen3-0_6b", "Qwen/Qwen3-0.6B"},          {"qwen3-1_7b", "Qwen/Qwen3-1.7B"},
    {"smollm3-3b", "HuggingFaceTB/SmolLM3-3B"}, {"smollm2_135m", "HuggingFaceTB/SmolLM2-135M-Instruct"},
};

/// What a command does with the model that --decoder_model or --checkpoint names.
enum class Use : uint8_t { Build, BuildAndRun, RunAsItIs };

/// Where one of those flags names the model, -a is the folder to write, as in ExecuTorch.
void take_artifact_for_output(const CLI::App& app, const char* flag, Use use, LlmBuildOptions& options) {
  const std::string artifact = std::exchange(options.source.model, "");
  if (artifact.empty()) return;
  const bool is_bundle = form_of({.build = {.source = {.model = artifact}}}) == LlmForm::Bundle;
  if (llm::holds_a_model(artifact) || llm::looks_like_a_hub_name(artifact) || (is_bundle && use != Use::Build))
    throw UsageError(
        format("-a {} and {} each name a model; give only one, and the folder to write with -o", artifact, flag));
  if (use == Use::RunAsItIs || app.count("-o") > 0) {
    throw UsageError(format("-a has no effect, as {} names the model and {}; leave it out", flag,
                            use == Use::RunAsItIs ? "this call builds no bundle" : "-o the folder to write"));
  }
  options.output_folder = artifact;
}

void settle_source(const CLI::App& app, Use use, LlmBuildOptions& options) {
  llm::Source& source = options.source;
  const CLI::Option* known = app.get_option("--decoder_model");
  if (known->count() == 0 && source.checkpoint.empty()) return;
  take_artifact_for_output(app, known->count() > 0 ? "--decoder_model" : "--checkpoint", use, options);
  if (known->count() == 0) return;
  const auto name = known->as<std::string>();
  if (!source.checkpoint.empty()) {
    if (name.starts_with("llama") || name.starts_with("stories")) return;
    throw UsageError(
        format("--decoder_model {} has no effect, as --checkpoint is read as a Llama; leave one out", name));
  }
  if (!kKnownModels.contains(name))
    throw UsageError(format("--decoder_model {} needs --checkpoint; or name a folder or a hub model with -a", name));
  source.model = kKnownModels.at(name);
}

/// For `llm run` and `llm eval`.
void settle_choice(const CLI::App& app, bool is_float, LlmChoice& choice) {
  settle_source(app, is_float || !choice.ready.empty() ? Use::RunAsItIs : Use::BuildAndRun, choice.build);
}

void build_flags(Command& command, LlmBuildOptions& options, const std::string& model_help) {
  CLI::App& app = command.app();
  llm::Source& source = options.source;
  app.add_option("-a,--artifact", source.model, model_help);
  command.output(options.output_folder);
  command.chip(options.chip);
  app.add_option("--ptq", options.scheme, "16a8w, 16a4w or 16a4w_block [16a8w]");
  app.add_option("--kv_bits", options.kv_bits, "The cache's bits, 8 or 16 [16, where the chip can]");
  command.path("--calibration", options.calibration, "Text, or chats in a .jsonl [text that the model writes]");
  app.add_option("--calibration_tokens", options.calibration_tokens, "How many tokens of it to use [8192]");
  app.add_option("--model_mode", options.mode, "hybrid, with a method for prompts, or kv [hybrid]");
  app.add_option("--prefill_ar_len,--prefill_seq_len", options.prefill_tokens, "A prompt's tokens in one step [32]");
  app.add_option("--max_seq_len,--kv_seq_len,--max_context_len", options.context, "The context, in tokens [512]");
  app.add_flag("--no_weight_sharing{false}", options.share_weights, "Twice the size, but the emulator loads the file");
  app.add_option("--num_sharding", options.shards, "The least number of context binaries [one for 600M weights]");
  app.add_flag("--shared_buffer", options.shared_buffer, "Let the app share input and output memory with the NPU");
  command.path("--lora", source.lora, "The folder of a PEFT adapter to merge");
  command.path("--checkpoint", source.checkpoint, "Meta's consolidated.00.pth")->group("Meta's files");
  command.path("--params", source.params, "Its params.json")->group("Meta's files");
  command.path("--tokenizer_model", source.tokenizer, "Llama 3's tokenizer.model, or a tokenizer.json")
      ->group("Meta's files");
  app.add_option("--model_size", source.model_size, "As in 1B; it decides how the rope is scaled")
      ->group("Meta's files");
  command.cache({&options.use_cache});
  command.libraries(options.qnn);
  command.ignores("--decoder_model --tokenizer_bin", "");
}

void choice_flags(Command& command, LlmChoice& choice) {
  build_flags(command, choice.build, "A bundle; or a Hugging Face folder or hub name, to build one first");
  command.path("--pre_gen_pte", choice.ready, "A ready .pte or its folder, hexcast's or ExecuTorch's");
  command.device(choice.device);
}

void add_build(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "build", "Quantize and compile a language model into a bundle",
                  "  hexcast llm build -a HuggingFaceTB/SmolLM2-135M-Instruct -m SM8650 -o smol\n"
                  "  hexcast llm build -a my-model/ -m SM8750 --ptq 16a4w_block --calibration chats.jsonl");
  const auto options = std::make_shared<LlmBuildOptions>();
  build_flags(command, *options, "A Hugging Face folder, or a name on its hub");
  command.emulate(options->emulated_samples, "0 skips the check on the emulator [1]");
  // ExecuTorch's flags are parsed, so that the error can say why they have no effect. Its -c says what this command
  // does.
  command.ignores("--prompt --system_prompt --temperature --seq_len", "-c,--compile_only");
  command.ignores("-s,--device -b,--build_folder -H,--host -t,--target", "");
  command.app().parse_complete_callback([&flags = command.app(), options] {
    settle_source(flags, Use::Build, *options);
    refuse_idle_flags(flags, *options);
  });
  command.runs(llm_build, options);
}

LlmRunResult run_on_terminal(LlmRunOptions options, bool streams) {
  if (options.prompts.empty()) options.next_prompt = read_prompt;
  if (streams && !options.on_text) options.on_text = print;
  return llm_run(options);
}

void add_run(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "run", "Answer a prompt, or chat",
                  "  hexcast llm run -a smol --prompt \"What is an NPU?\"\n"
                  "  hexcast llm run -a smol      (chats until the input ends)");
  const auto options = std::make_shared<LlmRunOptions>();
  options->on_text = invocation.callbacks.on_text;
  CLI::App& flags = command.app();
  flags.add_option("--prompt", options->prompts, "The user's turn, or several [read from standard input]");
  flags.add_option("--system_prompt", options->system_prompt, "What the model is told first");
  flags.add_flag("--raw", options->is_raw, "Continue the prompt as it is, without the chat format");
  flags.add_option("--on", options->place, "host (the quantized model), emulator (the compiled one) or float [host]");
  flags.add_option("--temperature", options->temperature, "0 always takes the likeliest token [0.8]");
  flags.add_option("--top_p", options->top_p, "Draw from the fewest tokens with this much chance [0.9]");
  flags.add_option("--seed", options->seed, "For the same answer again");
  flags.add_option("--seq_len", options->most_tokens, "The most tokens of prompt and answer together [the context]");
  flags.add_flag("--ignore_eos", options->ignore_eos, "Go on past the answer's end");
  command.path("--save_logits", options->logits_file, "A .pt file for the logits of the answers' tokens");
  choice_flags(command, options->model);
  flags.parse_complete_callback([&flags, options] {
    settle_choice(flags, options->place == "float", options->model);
    refuse_idle_flags(flags, *options);
  });
  const auto streams = std::make_shared<bool>(true);
  command.runs([streams](const LlmRunOptions& chosen) { return run_on_terminal(chosen, *streams); }, options);
  flags.get_option("--json")->each([streams](const std::string&) { *streams = false; });
}

void add_eval(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "eval", "Measure a bundle against its float model",
                  "  hexcast llm eval -a smol\n"
                  "  hexcast llm eval -a smol --eval_methods sqnr perplexity --text test.txt");
  const auto options = std::make_shared<LlmEvalOptions>();
  options->evaluations = invocation.callbacks.evaluations;
  CLI::App& flags = command.app();
  flags.add_option("--eval_methods", options->methods, "sqnr, perplexity or both [sqnr; both with --text]");
  flags.add_option("--prompt", options->prompt, "The prompt for the SQNR [ExecuTorch's]");
  command.path("--text", options->text, "The text for the perplexity");
  flags.add_option("--float", options->float_model, "A folder or hub name [the model that the bundle records]");
  flags.add_flag("--no_emulate{false}", options->emulate, "Leave out the compiled model, which is slow");
  choice_flags(command, options->model);
  flags.get_option("-o")
      ->description("Where to write [the bundle's folder]")
      ->each([options](const std::string& folder) { options->report_folder = folder; });
  command.ignores("--system_prompt --temperature --seq_len", "");
  flags.parse_complete_callback([&flags, options] {
    settle_choice(flags, false, options->model);
    refuse_idle_flags(flags, *options);
  });
  command.runs(llm_eval, options);
}

}  // namespace

void add_llm(CLI::App& app, Invocation& invocation) {
  CLI::App& llm = *app.add_subcommand("llm", "Build, run and measure language models");
  llm.footer("`hexcast llm COMMAND --help` shows a command's flags.");
  llm.require_subcommand(1);
  for (const auto add : {add_build, add_run, add_eval}) add(llm, invocation);
}

}  // namespace hexcast::cli
