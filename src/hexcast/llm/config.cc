#include "hexcast/llm/config.h"

#include <cmath>
#include <map>

#include "hexcast/base/json.h"
#include "hexcast/base/progress.h"
#include "hexcast/generate/images.h"

namespace hexcast::llm {
namespace {

constexpr int64_t kMostLayers = 1000;
constexpr int64_t kLargestHead = 16384;

/// What transformers assumes for a key that the file lacks. Other model types differ in ways that no key shows.
const std::map<std::string, const char*> kFamilies = {
    {"llama", R"({"max_position_embeddings": 2048})"},
    {"mistral", R"({"sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131072})"},
    {"ministral", R"({"sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131072})"},
    {"qwen2", R"({"use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
                  "max_position_embeddings": 32768})"},
    {"qwen3", R"({"use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128,
                  "max_position_embeddings": 32768})"},
    {"smollm3", R"({"use_sliding_window": false, "rope_theta": 2e6, "no_rope_layer_interval": 4,
                    "num_key_value_heads": 4, "tie_word_embeddings": true, "max_position_embeddings": 32768})"},
    {"phi3", R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096, "max_position_embeddings": 4096})"},
    {"gemma3_text", R"({"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096, "rope_theta": 1e6,
                        "sliding_window_pattern": 6, "rope_local_base_freq": 1e4, "tie_word_embeddings": true,
                        "hidden_activation": "gelu_pytorch_tanh", "vocab_size": 262208, "num_attention_heads": 8,
                        "num_key_value_heads": 4, "max_position_embeddings": 131072})"},
};

/// Returns the configuration with its model family's defaults filled in, and without nulls.
Json completed(const Json& given) {
  const Json& own = given.value("model_type", "") == "gemma3" || has_images(given) ? given.at("text_config") : given;
  const std::string family = own.value("model_type", "");
  if (!kFamilies.contains(family)) {
    std::vector<std::string> known;
    for (const auto& [name, defaults] : kFamilies) known.push_back(name);
    fail("has the model_type \"{}\", and hexcast implements {}", family,
         join(known, ", ") + ", t5, smolvlm and idefics3");
  }
  Json json = Json::parse(kFamilies.at(family));
  json.merge_patch(own);
  if (has_images(given)) json["tie_word_embeddings"] = given.value("tie_word_embeddings", false);
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention",
                          "rope_interleaved", "quantization_config", "per_layer_config"}) {
    const Json value = json.value(key, given.value(key, Json()));
    if (!value.empty() && value != false) fail("sets {}, which hexcast does not implement", key);
  }
  if (json.value("is_causal", Json()) == false)
    fail("turns is_causal off, and hexcast implements only causal attention");
  return json;
}

int64_t size_at(const Json& json, const char* key, int64_t fallback = 0, int64_t largest = 1 << 24) {
  const int64_t size = with_context(key, [&] { return json.value(key, fallback); });
  if (size < 1 || size > largest) fail("needs a positive {}, of at most {}", key, largest);
  return size;
}

bool has_rope(const Json& json, int64_t layer) {
  if (json.at("model_type") != "smollm3") return true;
  if (json.contains("no_rope_layers")) return json.at("no_rope_layers").at(layer) != 0;
  return (layer + 1) % size_at(json, "no_rope_layer_interval") != 0;
}

bool has_sliding_window(const Json& json, int64_t layer) {
  const std::string family = json.at("model_type");
  if (family == "llama") return false;
  // transformers takes a mistral with layer_types for a ministral.
  if (json.contains("layer_types") && family != "phi3") {
    const std::string type = json.at("layer_types").at(layer);
    if (type != "full_attention" && type != "sliding_attention") fail("hexcast does not implement {}", type);
    if (type == "sliding_attention" && family.starts_with("qwen") && !json.value("use_sliding_window", false))
      fail("has sliding_attention in its layer_types, but use_sliding_window is off");
    return type == "sliding_attention";
  }
  if (family == "mistral" || family == "ministral" || family == "phi3") return json.contains("sliding_window");
  if (family == "gemma3_text") return (layer + 1) % size_at(json, "sliding_window_pattern") != 0;
  if (!json.value("use_sliding_window", false) || !json.contains("sliding_window")) return false;
  return family == "smollm3" ? !has_rope(json, layer) : layer >= json.value("max_window_layers", 0);
}

/// Collects the RoPE parameters, which older files keep under several keys.
Json rope_parameters(const Json& json, bool is_sliding) {
  const bool is_gemma = json.at("model_type") == "gemma3_text";
  const bool is_local = is_sliding && is_gemma;
  Json parameters = {{"rope_theta", json.value(is_local ? "rope_local_base_freq" : "rope_theta", 1e4)}};
  if (json.contains("partial_rotary_factor")) parameters["partial_rotary_factor"] = json["partial_rotary_factor"];
  const Json given = json.value("rope_parameters", Json::object());
  const Json scaling = json.value("rope_scaling", Json::object());
  // Gemma has parameters for each layer type, which rope_scaling amends. Elsewhere rope_scaling replaces them.
  if (is_gemma)
    parameters.merge_patch(given.value(is_sliding ? "sliding_attention" : "full_attention", Json::object()));
  if (!is_gemma && (given.contains("full_attention") || given.contains("sliding_attention")))
    fail("has rope_parameters for each layer type, which only gemma3_text can have");
  if (!is_local) parameters.merge_patch(scaling.empty() && !is_gemma ? given : scaling);
  if (json.contains("original_max_position_embeddings"))
    parameters["original_max_position_embeddings"] = json["original_max_position_embeddings"];

  std::string type = parameters.value("rope_type", parameters.value("type", "default"));
  const bool is_phi = json.at("model_type") == "phi3";
  if (is_phi && (type == "su" || type == "yarn")) type = "longrope";
  parameters["rope_type"] = type;
  if (!is_phi && parameters.value("partial_rotary_factor", 1.0) != 1)
    fail("sets partial_rotary_factor, which hexcast implements only for phi3");
  return parameters;
}

std::vector<std::string> biased_layers(const Json& json) {
  const std::string family = json.at("model_type");
  if (family == "qwen2") return {"q_proj", "k_proj", "v_proj"};
  const bool is_like_llama = family == "llama" || family == "smollm3";
  std::vector<std::string> layers;
  if ((is_like_llama || family == "qwen3" || family == "gemma3_text") && json.value("attention_bias", false))
    layers = {"q_proj", "k_proj", "v_proj", "o_proj"};
  if (is_like_llama && json.value("mlp_bias", false))
    layers.insert(layers.end(), {"gate_proj", "up_proj", "down_proj"});
  return layers;
}

void add_blocks(const Json& json, Config& config) {
  const int64_t longest = json.value("max_position_embeddings", config.context);
  if (config.context > longest) warn(format("the model was trained on at most {} tokens at once", longest));
  const int64_t layers = size_at(json, "num_hidden_layers", 0, kMostLayers);
  // By default an answer is no longer than the context. No token may be farther from another than in training.
  int64_t positions = 2 * config.context;
  for (int64_t layer = 0; layer < layers; ++layer) {
    Config::Block& block = config.blocks.emplace_back();
    const bool is_sliding = has_sliding_window(json, layer);
    block.has_sliding_window = is_sliding && size_at(json, "sliding_window") < config.context;
    if (block.has_sliding_window) config.window = size_at(json, "sliding_window");
    if (is_sliding && !block.has_sliding_window) positions = std::min(positions, size_at(json, "sliding_window"));
    if (!has_rope(json, layer)) continue;
    const Rope rope = parse_rope(rope_parameters(json, is_sliding), config.head_size, longest, config.context);
    block.rope = std::ranges::find(config.ropes, rope) - config.ropes.begin();
    if (block.rope == config.ropes.size()) config.ropes.push_back(rope);
    positions = std::min(positions, rope.trained_positions);
  }
  config.positions = std::max(positions, config.context);
}

Config parse_completed(const Json& json, int64_t context) {
  Config config = {context, size_at(json, "vocab_size"), size_at(json, "hidden_size"),
                   size_at(json, "intermediate_size"), size_at(json, "num_attention_heads")};
  config.kv_heads = size_at(json, "num_key_value_heads", config.heads);
  config.head_size = size_at(json, "head_dim", config.width / config.heads, kLargestHead);
  if (config.heads % config.kv_heads != 0) fail("its num_attention_heads is not a multiple of num_key_value_heads");
  config.epsilon = json.value("rms_norm_eps", 1e-6);
  config.is_gemma = json.at("model_type") == "gemma3_text";
  config.has_qk_norms = config.is_gemma || json.at("model_type") == "qwen3";
  config.score_scale =
      1 / std::sqrt(config.is_gemma ? json.value("query_pre_attn_scalar", 1.0) : static_cast<double>(config.head_size));
  config.ties_embeddings = json.value("tie_word_embeddings", false);
  const std::string activation =
      config.is_gemma ? json.value("hidden_activation", "gelu_pytorch_tanh") : json.value("hidden_act", "silu");
  config.uses_gelu = activation == "gelu_pytorch_tanh" || activation == "gelu_new";
  if (!config.uses_gelu && activation != "silu" && activation != "swish")
    fail("has the activation {}, which hexcast does not implement", activation);
  config.biased_layers = biased_layers(json);
  add_blocks(json, config);
  return config;
}

}  // namespace

std::vector<std::vector<float>> Config::rope_frequencies() const {
  std::vector<std::vector<float>> all;
  for (const Block& block : blocks) all.push_back(block.rope ? ropes[*block.rope].frequencies : std::vector<float>());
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
  Config config =
      with_json_context("the model's configuration", [&] { return parse_completed(completed(json), context); });
  config.has_images = has_images(json);
  return config;
}

}  // namespace hexcast::llm
