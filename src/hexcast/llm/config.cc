#include "hexcast/llm/config.h"

#include <cmath>

#include "hexcast/base/progress.h"
#include "hexcast/generate/images.h"
#include "hexcast/llm/family.h"

namespace hexcast::llm {
namespace {

constexpr int64_t kMostLayers = 1000;

/// Other model types differ in ways that no key shows, so they are refused.
Family family_of(const std::string& model_type) {
  std::vector<std::string> known = {"idefics3", "smolvlm", "t5"};
  for (const Family& family : all_families()) {
    if (family.defaults.contains(model_type)) return family;
    for (const auto& [name, defaults] : family.defaults) known.push_back(name);
  }
  std::ranges::sort(known);
  fail("has the model_type \"{}\", and hexcast implements {}", model_type, join(known, ", "));
}

/// Whether the model has further modalities, of which hexcast takes only the text.
bool wraps_text_model(const Json& given) {
  const std::string type = given.value("model_type", "");
  return type == "gemma3" || type == "gemma4" || type == "qwen3_5";
}

Json text_model_of(const Json& given) {
  return wraps_text_model(given) || has_images(given) ? given.at("text_config") : given;
}

void refuse_unless_implemented(const Family& family, const std::string& key) {
  if (std::ranges::count(family.implements, key) == 0)
    fail("sets {}, which hexcast does not implement for this model_type", key);
}

/// Returns the settings with the family's defaults filled in, and without nulls.
Json completed(const Json& given, const Family& family) {
  const Json own = text_model_of(given);
  Json json = Json::parse(family.defaults.at(own.at("model_type")));
  json.merge_patch(own);
  if (has_images(given)) json["tie_word_embeddings"] = given.value("tie_word_embeddings", false);
  if (given.value("tie_word_embeddings", Json()) == true) json["tie_word_embeddings"] = true;
  for (const char* key :
       {"attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention", "rope_interleaved",
        "quantization_config", "per_layer_config", "scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
    const Json value = json.value(key, given.value(key, Json()));
    if (!value.empty() && value != false) refuse_unless_implemented(family, key);
  }
  if (json.value("is_causal", Json()) == false)
    fail("turns is_causal off, and hexcast implements only causal attention");
  if (family.translate != nullptr) family.translate(json);
  return json;
}

Json rope_parameters(const Json& json, const Family& family, int64_t layer, bool is_sliding) {
  Json parameters = family.rope != nullptr ? family.rope(json, layer, is_sliding) : usual_rope(json);
  if (parameters.is_null()) return parameters;
  if (json.contains("original_max_position_embeddings"))
    parameters["original_max_position_embeddings"] = json["original_max_position_embeddings"];
  parameters["rope_type"] = parameters.value("rope_type", parameters.value("type", "default"));
  if (parameters.value("partial_rotary_factor", 1.0) != 1 && parameters["rope_type"] != "proportional")
    refuse_unless_implemented(family, "partial_rotary_factor");
  return parameters;
}

void check_heads(const Config& config, const Config::Block& block) {
  if (config.heads % block.kv_heads != 0) fail("its num_attention_heads is not a multiple of num_key_value_heads");
  if (!block.kv_source) return;
  const Config::Block& source = config.blocks[*block.kv_source];
  if (source.head_size != block.head_size || source.kv_heads != block.kv_heads)
    fail("its per_layer_config gives other sizes to blocks that share a KV cache");
}

void add_blocks(const Json& json, const Family& family, Config& config) {
  const int64_t longest = json.value("max_position_embeddings", config.context);
  if (config.learned_positions > 0 && config.context > longest)
    fail("has only {} positions; build with {} or less", longest, spelled("max_seq_len", std::to_string(longest)));
  if (config.context > longest) warn(format("the model was trained on at most {} tokens at once", longest));
  const int64_t layers = size_at(json, "num_hidden_layers", 0, kMostLayers);
  // By default an answer is no longer than the context. No token may be farther from another than in training.
  int64_t positions = config.learned_positions > 0 ? config.context : 2 * config.context;
  for (int64_t layer = 0; layer < layers; ++layer) {
    Config::Block& block =
        config.blocks.emplace_back(Config::Block{config.kv_heads, config.head_size, config.mlp_width});
    if (family.describe_block != nullptr) family.describe_block(json, layer, block);
    if (block.has_experts) block.mlp_width = config.experts.count * config.experts.width;
    if (block.is_recurrent) continue;
    check_heads(config, block);
    const bool is_sliding = family.has_sliding_window != nullptr && family.has_sliding_window(json, layer);
    block.has_sliding_window = is_sliding && size_at(json, "sliding_window") < config.context;
    if (block.has_sliding_window) config.window = size_at(json, "sliding_window");
    if (is_sliding && !block.has_sliding_window) positions = std::min(positions, size_at(json, "sliding_window"));
    const Json parameters = rope_parameters(json, family, layer, is_sliding);
    if (parameters.is_null()) continue;
    const Rope rope = parse_rope(parameters, block.head_size, longest, config.context);
    block.rope = std::ranges::find(config.ropes, rope) - config.ropes.begin();
    if (block.rope == config.ropes.size()) config.ropes.push_back(rope);
    positions = std::min(positions, rope.trained_positions);
  }
  config.positions = std::max(positions, config.context);
}

Config parse_text_model(const Json& given, int64_t context) {
  const Family family = family_of(text_model_of(given).value("model_type", ""));
  const Json json = completed(given, family);
  Config config = {context, size_at(json, "vocab_size"), size_at(json, "hidden_size"),
                   size_at(json, "num_attention_heads"), size_at(json, "intermediate_size")};
  config.kv_heads = size_at(json, "num_key_value_heads", config.heads);
  config.head_size = size_at(json, "head_dim", config.width / config.heads, kLargestHead);
  config.epsilon = json.value("rms_norm_eps", 1e-6);
  config.score_scale = 1 / std::sqrt(config.head_size);
  config.ties_embeddings = json.value("tie_word_embeddings", false);
  const std::string activation = json.value("hidden_act", "silu");
  config.uses_gelu = activation == "gelu_pytorch_tanh" || activation == "gelu_new";
  if (!config.uses_gelu && activation != "silu" && activation != "swish")
    fail("has the activation {}, which hexcast does not implement", activation);
  if (family.describe != nullptr) family.describe(json, config);
  add_blocks(json, family, config);
  return config;
}

}  // namespace

std::vector<size_t> Config::blocks_with_kv_cache() const {
  std::vector<size_t> layers;
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    if (!blocks[layer].is_recurrent && !blocks[layer].kv_source) layers.push_back(layer);
  }
  return layers;
}

std::vector<std::vector<float>> Config::rope_frequencies() const {
  std::vector<std::vector<float>> all;
  if (learned_positions > 0) return all;
  for (const size_t layer : blocks_with_kv_cache())
    all.push_back(blocks[layer].rope ? ropes[*blocks[layer].rope].frequencies : std::vector<float>());
  return all;
}

void check_tokens(const Config& config, std::span<const int32_t> tokens) {
  const auto is_unknown = [&](int32_t token) {
    return token >= config.vocabulary && token < generate::kFirstImageToken;
  };
  if (std::ranges::any_of(tokens, is_unknown))
    fail("the tokenizer has more tokens than the model's {}; it belongs to another model", config.vocabulary);
}

bool has_images(const Json& json) {
  const Json family = json.value("model_type", Json());
  return family == "smolvlm" || family == "idefics3";
}

Config parse_config(const Json& json, int64_t context) {
  Config config = with_json_context("the model's configuration", [&] { return parse_text_model(json, context); });
  config.has_images = has_images(json);
  if (config.has_images && !config.has_plain_embeddings())
    fail("the model's configuration: hexcast does not implement images for its text_config");
  return config;
}

}  // namespace hexcast::llm
