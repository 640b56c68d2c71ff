#include "hexcast/commands/llm_unused_options.h"

#include <algorithm>

namespace hexcast::commands {
namespace {

constexpr const char* kCheckpointOptions = "decoder_model checkpoint params model_size";
constexpr const char* kBuildOnlyOptions =
    "soc soc_id htp_arch vtcm_mb ptq target_sqnr recipe kv_bits calibration calibration_tokens calibration_images "
    "model_mode shorter_contexts no_weight_sharing num_sharding no_cache target_perplexity_rise target_size";
constexpr const char* kLengthOptions = "max_seq_len prefill_ar_len";
constexpr const char* kLibraryOptions = "qnn timeout verbose";
constexpr const char* kDeviceOptions = "host target build_folder runner device_folder";

void refuse_any(const OptionList& given, const std::string& names, const std::string& reason) {
  for (const std::string& name : split(names, ' ')) {
    if (given.at(name).is_given) given.at(name).refuse(format(", as {}; leave it out", reason));
  }
}

void refuse_for_source(const OptionList& given, const llm::Source& source) {
  refuse_any(given, "tokenizer_bin",
             format("hexcast reads the tokenizer from {} or the model's folder", spelled("tokenizer_model")));
  if (source.checkpoint.empty()) refuse_any(given, "params model_size", "there is no " + spelled("checkpoint"));
}

void refuse_for_mode(const OptionList& given, const LlmBuildOptions& options) {
  if (options.mode != "kv") return;
  refuse_any(given, "prefill_ar_len", spelled("model_mode", "kv") + " has no method for prefill");
  if (options.shorter_contexts.empty())
    refuse_any(given, "no_weight_sharing", spelled("model_mode", "kv") + " has only one method");
}

/// For a call that builds nothing.
void refuse_for_ready_model(const OptionList& given, const LlmChoice& choice, const std::string& reason) {
  refuse_any(given, kBuildOnlyOptions, reason);
  if (!choice.device.is_given())
    refuse_any(given, "shared_buffer htp_performance_mode", reason + ", and no device is named");
}

/// `names_float_model` is true if the option `float` does; then `lora` belongs to that model.
void refuse_for_choice(const OptionList& given, const LlmChoice& choice, bool names_float_model) {
  if (!choice.device.is_given()) refuse_any(given, kDeviceOptions, "no device is named");
  if (!choice.device.build_folder.empty())
    refuse_any(given, "runner", spelled("build_folder") + " chooses ExecuTorch's runner");

  const LlmForm form = form_of(choice);
  if (form != LlmForm::Checkpoint) {
    const std::string reason = form == LlmForm::Bundle ? "the bundle is built already" : "the .pte is built already";
    refuse_for_ready_model(given, choice, reason);
    refuse_any(given, kLengthOptions, reason);
    if (form == LlmForm::Bundle || names_float_model) {
      const std::string cause = form == LlmForm::Bundle ? reason : spelled("float") + " names the float model";
      refuse_any(given, kCheckpointOptions, cause);
      if (!choice.ready.empty())
        refuse_any(given, "artifact", form == LlmForm::Bundle ? spelled("pre_gen_pte") + " names a bundle" : cause);
    }
    if (form == LlmForm::Bundle) refuse_any(given, "tokenizer_model", "the bundle has its own tokenizer");
    const bool names_checkpoint = !choice.build.source.model.empty() || !choice.build.source.checkpoint.empty();
    if ((form == LlmForm::Bundle || !names_checkpoint) && !names_float_model) refuse_any(given, "lora", reason);
  }
  refuse_for_source(given, choice.build.source);
  refuse_for_mode(given, choice.build);
}

void refuse_for_sampling(const OptionList& given, const LlmRunOptions& options) {
  if (!options.model.device.build_folder.empty()) {
    const char* reason = "ExecuTorch's runner always takes the likeliest token";
    refuse_any(given, options.temperature > 0 ? "temperature top_p seed" : "top_p seed", reason);
    if (options.speculate) refuse_any(given, "speculate", "ExecuTorch's runner cannot verify a draft");
    refuse_any(given, "draft", "ExecuTorch's runner cannot verify a draft");
    refuse_any(given, "ignore_eos", "ExecuTorch's runner always stops at the answer's end");
  }
  if (options.temperature == 0)
    refuse_any(given, "top_p seed", spelled("temperature", "0") + " always takes the likeliest token");
}

}  // namespace

void refuse_unused_options(const OptionList& given, const LlmBuildOptions& options) {
  refuse_any(given, "prompt system_prompt temperature seq_len device build_folder host target",
             "`llm build` does not run the model, which `llm run` does");
  refuse_for_source(given, options.source);
  refuse_for_mode(given, options);
}

void refuse_unused_options(const OptionList& given, const LlmRunOptions& options) {
  const LlmChoice& choice = options.model;
  refuse_for_choice(given, choice, false);
  refuse_for_sampling(given, options);
  const LlmForm form = form_of(choice);
  const bool is_float = options.place == "float";
  if (form == LlmForm::Checkpoint && !is_float) return;

  if (is_float) refuse_for_ready_model(given, choice, spelled("on", "float") + " runs the checkpoint as it is");
  refuse_any(given, "output_folder", "this call builds no bundle");
  const bool is_on_host = options.place.empty() ? form == LlmForm::Bundle : options.place != "emulator";
  if (is_on_host && !choice.device.is_given()) refuse_any(given, kLibraryOptions, "the host engine runs without QNN");
}

void refuse_unused_options(const OptionList& given, const LlmEvalOptions& options) {
  const LlmChoice& choice = options.model;
  refuse_any(given, "system_prompt temperature seq_len",
             "`llm eval` has its own prompts, and always takes the likeliest token");
  refuse_for_choice(given, choice, !options.float_model.empty());

  const auto has_method = [&](std::string_view name) {
    const auto is_it = [&](const std::string& each) { return each.starts_with(name); };
    return options.methods.empty() || std::ranges::any_of(options.methods, is_it);
  };
  // An unknown method gets its own message later.
  if (!has_method("sqnr") && !has_method("answers") && !has_method("perplexity")) return;
  if (!has_method("perplexity")) refuse_any(given, "text", spelled("eval_methods") + " leaves perplexity out");
  if (!has_method("sqnr")) refuse_any(given, "prompt no_emulate device", spelled("eval_methods") + " leaves sqnr out");
  if (choice.device.is_given()) refuse_any(given, "no_emulate", "the compiled model runs on a device");
  if (form_of(choice) == LlmForm::Bundle && !(options.emulate && has_method("sqnr")))
    refuse_any(given, kLibraryOptions, "the host engine runs without QNN");
}

}  // namespace hexcast::commands
