#include "hexcast/cli/llm_idle_flags.h"

#include <algorithm>

namespace hexcast::cli {
namespace {

constexpr const char* kCheckpointFlags = "--decoder_model --checkpoint --params --model_size";
constexpr const char* kBuildOnlyFlags =
    "--soc_model --soc_id --htp_arch --vtcm_mb --ptq --kv_bits --calibration --calibration_tokens --model_mode "
    "--no_weight_sharing --num_sharding --no_cache";
constexpr const char* kLengthFlags = "--max_seq_len --prefill_ar_len";
constexpr const char* kLibraryFlags = "--qnn --timeout --verbose";
constexpr const char* kDeviceFlags = "--host --target --build_folder --runner --device_folder --htp_performance_mode";

/// Python passes a switch that is off as `--name=false`.
bool is_in_effect(const CLI::Option& option) {
  if (option.count() == 0) return false;
  const bool is_switch = option.get_expected_max() == 0;
  return !is_switch || option.as<bool>() == option.get_fnames().empty();
}

/// As in "-s/--device", so that the user finds the one that they typed.
std::string spellings_of(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return join(names, "/");
}

void refuse_any(const CLI::App& app, const std::string& names, const std::string& reason) {
  for (const std::string& name : split(names, ' ')) {
    const CLI::Option& option = *app.get_option(name);
    if (is_in_effect(option))
      throw UsageError(format("{} has no effect, as {}; leave it out", spellings_of(option), reason));
  }
}

void refuse_for_source(const CLI::App& app, const llm::Source& source) {
  refuse_any(app, "--tokenizer_bin", "hexcast reads the tokenizer from --tokenizer_model or the model's folder");
  if (source.checkpoint.empty()) refuse_any(app, "--params --model_size", "there is no --checkpoint");
}

void refuse_for_mode(const CLI::App& app, const LlmBuildOptions& options) {
  if (options.mode == "kv")
    refuse_any(app, "--prefill_ar_len --no_weight_sharing", "--model_mode kv has only one method");
}

/// For a call that builds nothing.
void refuse_for_ready_model(const CLI::App& app, const LlmChoice& choice, const std::string& reason) {
  refuse_any(app, kBuildOnlyFlags, reason);
  if (!choice.device.is_given()) refuse_any(app, "--shared_buffer", reason + ", and -s names no device");
}

/// `names_float_model` is true if --float does; then --lora belongs to that model.
void refuse_for_choice(const CLI::App& app, const LlmChoice& choice, bool names_float_model) {
  if (!choice.device.is_given()) refuse_any(app, kDeviceFlags, "-s names no device");
  if (!choice.device.build_folder.empty()) refuse_any(app, "--runner", "-b chooses ExecuTorch's runner");

  const LlmForm form = form_of(choice);
  if (form != LlmForm::Checkpoint) {
    const std::string reason = form == LlmForm::Bundle ? "the bundle is built already" : "the .pte is built already";
    refuse_for_ready_model(app, choice, reason);
    refuse_any(app, kLengthFlags, reason);
    if (form == LlmForm::Bundle || names_float_model) {
      const std::string cause = form == LlmForm::Bundle ? reason : "--float names the float model";
      refuse_any(app, kCheckpointFlags, cause);
      if (!choice.ready.empty())
        refuse_any(app, "--artifact", form == LlmForm::Bundle ? "--pre_gen_pte names a bundle" : cause);
    }
    if (form == LlmForm::Bundle) refuse_any(app, "--tokenizer_model", "the bundle has its own tokenizer");
    const bool names_checkpoint = !choice.build.source.model.empty() || !choice.build.source.checkpoint.empty();
    if ((form == LlmForm::Bundle || !names_checkpoint) && !names_float_model) refuse_any(app, "--lora", reason);
  }
  refuse_for_source(app, choice.build.source);
  refuse_for_mode(app, choice.build);
}

void refuse_for_sampling(const CLI::App& app, const LlmRunOptions& options) {
  if (!options.model.device.build_folder.empty()) {
    const char* reason = "ExecuTorch's runner (-b) always takes the likeliest token";
    refuse_any(app, options.temperature > 0 ? "--temperature --top_p --seed" : "--top_p --seed", reason);
    refuse_any(app, "--ignore_eos", "ExecuTorch's runner (-b) always stops at the answer's end");
  }
  if (options.temperature == 0) refuse_any(app, "--top_p --seed", "--temperature 0 always takes the likeliest token");
}

}  // namespace

void refuse_idle_flags(const CLI::App& app, const LlmBuildOptions& options) {
  refuse_any(app, "--prompt --system_prompt --temperature --seq_len --device --build_folder --host --target",
             "`llm build` does not run the model, which `llm run` does");
  refuse_for_source(app, options.source);
  refuse_for_mode(app, options);
}

void refuse_idle_flags(const CLI::App& app, const LlmRunOptions& options) {
  const LlmChoice& choice = options.model;
  refuse_for_choice(app, choice, false);
  refuse_for_sampling(app, options);
  const LlmForm form = form_of(choice);
  const bool is_float = options.place == "float";
  if (form == LlmForm::Checkpoint && !is_float) return;

  if (is_float) refuse_for_ready_model(app, choice, "--on float runs the checkpoint as it is");
  refuse_any(app, "--output_folder", "this call builds no bundle");
  const bool is_on_host = options.place.empty() ? form == LlmForm::Bundle : options.place != "emulator";
  if (is_on_host && !choice.device.is_given()) refuse_any(app, kLibraryFlags, "the host engine runs without QNN");
}

void refuse_idle_flags(const CLI::App& app, const LlmEvalOptions& options) {
  const LlmChoice& choice = options.model;
  refuse_any(app, "--system_prompt --temperature --seq_len", "`llm eval` writes no answer");
  refuse_for_choice(app, choice, !options.float_model.empty());

  const auto has_method = [&](std::string_view name) {
    const auto is_it = [&](const std::string& each) { return each.starts_with(name); };
    return options.methods.empty() || std::ranges::any_of(options.methods, is_it);
  };
  // An unknown method gets its own message later.
  if (!has_method("sqnr") && !has_method("perplexity")) return;
  if (!has_method("perplexity")) refuse_any(app, "--text", "--eval_methods leaves perplexity out");
  if (!has_method("sqnr")) refuse_any(app, "--prompt --no_emulate --device", "--eval_methods leaves sqnr out");
  if (choice.device.is_given()) refuse_any(app, "--no_emulate", "-s runs the compiled model on a device");
  if (form_of(choice) == LlmForm::Bundle && !(options.emulate && has_method("sqnr")))
    refuse_any(app, kLibraryFlags, "the host engine runs without QNN");
}

}  // namespace hexcast::cli
