#include "hexcast/commands/llm_source.h"

#include <utility>

namespace hexcast::commands {
namespace {

/// ExecuTorch's names for models on the hub. Its Llama names only stand beside --checkpoint.
const std::map<std::string, std::string> kKnownModels = {
    {"codegen2_1b", "Salesforce/codegen2-1B_P"},
    {"gemma-2b", "google/gemma-2b-it"},
    {"gemma2-2b", "google/gemma-2-2b-it"},
    {"glm-1_5b", "THUDM/glm-edge-1.5b-chat"},
    {"granite_3_3-2b_instruct", "ibm-granite/granite-3.3-2b-instruct"},
    {"gemma3-1b", "google/gemma-3-1b-it"},
    {"phi_4_mini", "microsoft/Phi-4-mini-instruct"},
    {"qwen2_5-0_5b", "Qwen/Qwen2.5-0.5B"},
    {"qwen2_5-1_5b", "Qwen/Qwen2.5-1.5B"},
    {"qwen3-0_6b", "Qwen/Qwen3-0.6B"},
    {"qwen3-1_7b", "Qwen/Qwen3-1.7B"},
    {"smollm3-3b", "HuggingFaceTB/SmolLM3-3B"},
    {"smollm2_135m", "HuggingFaceTB/SmolLM2-135M-Instruct"},
};

void take_artifact_for_output(const OptionList& given, const std::string& naming_option, ModelUse use,
                              LlmBuildOptions& options) {
  const std::string artifact = std::exchange(options.source.model, "");
  if (artifact.empty()) return;
  const bool is_bundle = form_of({.build = {.source = {.model = artifact}}}) == LlmForm::Bundle;
  if (llm::holds_a_model(artifact) || llm::looks_like_a_hub_name(artifact) || (is_bundle && use != ModelUse::Build)) {
    throw UsageError(format("{} and {} each name a model; give only one, and the folder to write with {}",
                            spelled("artifact", artifact), naming_option, spelled("output_folder")));
  }
  if (use == ModelUse::RunAsItIs || given.at("output_folder").is_given) {
    const std::string rest =
        use == ModelUse::RunAsItIs ? "this call builds no bundle" : spelled("output_folder") + " the folder to write";
    given.at("artifact").refuse(format(", as {} names the model and {}; leave it out", naming_option, rest));
  }
  options.output_folder = artifact;
}

}  // namespace

void settle_source(const OptionList& given, const std::string& decoder_model, ModelUse use, LlmBuildOptions& options) {
  llm::Source& source = options.source;
  if (decoder_model.empty() && source.checkpoint.empty()) return;
  take_artifact_for_output(given, spelled(decoder_model.empty() ? "checkpoint" : "decoder_model"), use, options);
  if (decoder_model.empty()) return;
  const std::string named = spelled("decoder_model", decoder_model);
  if (!source.checkpoint.empty()) {
    if (decoder_model.starts_with("llama") || decoder_model.starts_with("stories")) return;
    throw UsageError(format("{} has no effect, as {} is read as a Llama; leave one out", named, spelled("checkpoint")));
  }
  if (!kKnownModels.contains(decoder_model))
    throw UsageError(format("{} needs {}; or name a folder or a hub model with {}", named, spelled("checkpoint"),
                            spelled("artifact")));
  source.model = kKnownModels.at(decoder_model);
}

}  // namespace hexcast::commands
