#include "hexcast/llm/checkpoint/adapter_config.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::llm {
namespace {

/// Any other key must be off, so that a new variant of LoRA is refused.
const std::set<std::string> kKnownAdapterKeys = {
    // AdapterConfig reads these keys.
    "peft_type", "init_lora_weights", "r", "rank_pattern", "lora_alpha", "alpha_pattern", "use_rslora", "use_dora",
    "target_modules", "exclude_modules", "layers_to_transform", "trainable_token_indices", "ensure_weight_tying",
    // These keys decide which tensors the file has.
    "bias", "lora_bias", "modules_to_save", "layers_pattern",
    // These keys change nothing in a trained adapter. PEFT turns fan_in_fan_out off for linear layers.
    "fan_in_fan_out", "lora_dropout", "inference_mode", "task_type", "base_model_name_or_path", "revision",
    "auto_mapping", "peft_version", "runtime_config", "megatron_core", "qalora_group_size", "eva_config",
    "loftq_config", "corda_config", "astra_config", "lora_ga_config"};

bool is_whole_match(const std::string& pattern, const std::string& text) {
  return generate::is_utf8(text) && !generate::Pattern("^(?:" + pattern + ")$", false).find_all(text).empty();
}

/// `names` is a regular expression for the whole name, or a list of its endings.
bool is_named_by(const Json& names, const std::string& module) {
  if (names.is_string()) return is_whole_match(names, module);
  return std::ranges::any_of(names,
                             [&](const Json& name) { return ("." + module).ends_with("." + name.get<std::string>()); });
}

/// PiSSA, OLoRA, CorDA, LoftQ and others subtract the adapter's initial values from the base weights, and train on what
/// is left.
void check_initialization(const Json& method) {
  const std::set<Json> keep_the_base = {nullptr, true, false, "gaussian", "eva", "orthogonal", "mica", "nora"};
  if (keep_the_base.contains(method)) return;
  fail(
      "has init_lora_weights {}, so it was trained on changed base weights; merge it with PEFT's merge_and_unload, or "
      "save it as plain LoRA with path_initial_model_for_weight_conversion",
      method.dump());
}

}  // namespace

AdapterConfig::AdapterConfig(Json json) : json_(std::move(json)) {
  if (const Json type = json_.value("peft_type", Json("LORA")); type != "LORA")
    fail("has the peft_type {}, and hexcast merges only LoRA adapters", type.dump());
  check_initialization(json_.value("init_lora_weights", Json()));
  for (const auto& [key, value] : json_.items()) {
    if (!kKnownAdapterKeys.contains(key) && is_set(key))
      fail("sets {}, which hexcast does not implement; merge the adapter with PEFT", key);
  }
}

bool AdapterConfig::is_set(const std::string& key) const {
  const Json value = json_.value(key, Json());
  return !value.empty() && value != false;
}

bool AdapterConfig::targets(const std::string& module) const {
  if (is_set("exclude_modules") && is_named_by(json_["exclude_modules"], module)) return false;
  const Json names = json_.value("target_modules", Json());
  if (!names.empty() && names != "all-linear" && !is_named_by(names, module)) return false;
  if (!is_set("layers_to_transform") || std::ranges::count(names, Json(module)) > 0) return true;
  return std::ranges::any_of(json_["layers_to_transform"], [&](const Json& layer) {
    return module.find(format(".{}.", layer.get<int64_t>())) != std::string::npos;
  });
}

Json AdapterConfig::value_for(const char* key, const std::string& module) const {
  if (!is_set(key)) return nullptr;
  for (const auto& [pattern, value] : json_[key].items()) {
    if (is_whole_match(format(R"((.*\.)?({}))", pattern), module)) return value;
  }
  return nullptr;
}

float AdapterConfig::scale_for(const std::string& module, int64_t rank) const {
  const bool is_tied_head = keeps_weights_tied() && module.ends_with("lm_head");
  if (!targets(module) && !is_tied_head)
    fail("has weights for {}, which its target_modules, exclude_modules or layers_to_transform leave out", module);
  const Json own_rank = value_for("rank_pattern", module);
  if (const int64_t stated = own_rank.is_null() ? json_.value("r", rank) : own_rank.get<int64_t>(); stated != rank)
    fail("has weights of rank {} for {}, but its r or rank_pattern says {}", rank, module, stated);
  const Json own_alpha = value_for("alpha_pattern", module);
  const float alpha = own_alpha.is_null() ? json_.value("lora_alpha", 8.0F) : own_alpha.get<float>();
  const auto divisor = static_cast<float>(rank);
  return alpha / (is_set("use_rslora") ? std::sqrt(divisor) : divisor);
}

std::vector<int64_t> AdapterConfig::trained_tokens(const std::string& module) const {
  const Json indices = json_.value("trainable_token_indices", Json::object());
  if (indices.is_array()) return indices;
  for (const auto& [name, own] : indices.items()) {
    if (module.ends_with(name)) return own;
  }
  // A tied head shares the tokens of the embedding table.
  if (indices.size() == 1) return indices.front();
  fail("has trained tokens for {}, but no trainable_token_indices", module);
}

}  // namespace hexcast::llm
