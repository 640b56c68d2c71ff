#include "hexcast/tasks/t5/t5_checkpoint.h"

#include "hexcast/base/digest.h"
#include "hexcast/llm/rotation.h"
#include "hexcast/tasks/layers.h"
#include "hexcast/tasks/settings.h"

namespace hexcast::tasks {
namespace {

void read_t5_config(const Json& config, T5Checkpoint& model) {
  if (config.at("model_type") != "t5")
    fail("has the model_type {}, and not t5", config["model_type"].get<std::string>());
  model.width = config.value("d_model", 512);
  model.vocabulary = config.value("vocab_size", 32128);
  model.head_count = config.value("num_heads", 8);
  model.head_size = config.value("d_kv", 64);
  model.encoder_layers = config.value("num_layers", 6);
  model.decoder_layers = first_of(config, {"num_decoder_layers"}, model.encoder_layers);
  model.bucket_count = config.value("relative_attention_num_buckets", 32);
  model.max_distance = config.value("relative_attention_max_distance", 128);
  model.epsilon = config.value("layer_norm_epsilon", 1e-6);
  if (std::min({model.width, model.head_count, model.head_size, model.encoder_layers, model.decoder_layers}) < 1 ||
      model.bucket_count < 4 || 2 * model.max_distance <= model.bucket_count)
    fail("one of its sizes is too small");
  const std::string mlp = config.value("feed_forward_proj", "relu");
  model.is_gated = config.value("is_gated_act", mlp.starts_with("gated-"));
  model.activation = config.value("dense_act_fn", mlp == "gated-gelu" ? "gelu_new" : split(mlp, '-').back());
  activation_named(model.activation);
}

void check_t5_generation(const Json& settings) {
  require_usual(settings, "decoder_start_token_id", 0);
  require_usual(settings, "repetition_penalty", 1);
  for (const char* key : {"no_repeat_ngram_size", "min_length", "min_new_tokens"}) require_usual(settings, key, 0);
  for (const char* key : {"forced_bos_token_id", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens"})
    require_usual(settings, key);
}

Tensor with_scaled_columns(const Tensor& matrix, const Tensor& factors) {
  Tensor scaled = matrix.clone();
  const std::span<const float> of_columns = factors.values<float>();
  const std::span<float> values = scaled.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= of_columns[i % of_columns.size()];
  return scaled;
}

/// An RMS norm without weights gives the same result before and after a rotation.
class StreamRotation {
 public:
  explicit StreamRotation(T5Checkpoint& model) : model_(model), rotation_(model.width) {}

  void rotate_stack(const std::string& stack, int64_t layer_count) {
    rotation_.apply(own_weights(stack + ".embed_tokens"));
    const bool is_decoder = stack == "decoder";
    std::vector<std::string> mlp_inputs = {"DenseReluDense.wi"};
    if (model_.is_gated) mlp_inputs = {"DenseReluDense.wi_0", "DenseReluDense.wi_1"};
    for (int64_t i = 0; i < layer_count; ++i) {
      const auto part = [&](int number) { return format("{}.block.{}.layer.{}.", stack, i, number); };
      rotate_branch(part(0), {"SelfAttention.q", "SelfAttention.k", "SelfAttention.v"}, "SelfAttention.o");
      if (is_decoder) rotate_branch(part(1), {"EncDecAttention.q"}, "EncDecAttention.o");
      rotate_branch(part(is_decoder ? 2 : 1), mlp_inputs, "DenseReluDense.wo");
    }
  }

  /// Moves a norm's weights into the linear layers that read it.
  void rotate_readers(const std::string& norm, const std::vector<std::string>& readers) {
    Tensor& factors = model_.tensors.at(norm + ".weight");
    for (const std::string& reader : readers) {
      Tensor& weights = model_.tensors.at(reader + ".weight");
      weights = with_scaled_columns(weights, factors);
      rotation_.apply(weights);
    }
    factors = Tensor::full(DType::F32, factors.shape(), 1);
  }

 private:
  Tensor& own_weights(const std::string& module) {
    Tensor& weights = model_.tensors.at(module + ".weight");
    return weights = weights.clone();
  }

  void rotate_branch(const std::string& prefix, std::vector<std::string> readers, const std::string& writer) {
    for (std::string& reader : readers) reader.insert(0, prefix);
    rotate_readers(prefix + "layer_norm", readers);
    rotation_.apply_to_columns(own_weights(prefix + writer));
  }

  T5Checkpoint& model_;
  llm::Rotation rotation_;
};

}  // namespace

bool is_t5(const llm::Checkpoint& checkpoint) {
  return checkpoint.config.contains("model_type") && checkpoint.config["model_type"] == "t5";
}

T5Checkpoint read_t5(const llm::Checkpoint& checkpoint) {
  T5Checkpoint model = {checkpoint.folder};
  const Json& config = checkpoint.config;
  bool scales_head = true;
  with_json_context((model.folder / "config.json").string(), [&] {
    read_t5_config(config, model);
    scales_head = first_of(config, {"scale_decoder_outputs", "tie_word_embeddings"}, true);
  });
  const Path generation = model.folder / "generation_config.json";
  const Path settings_file = exists(generation) ? generation : model.folder / "config.json";
  const Json settings = read_json(settings_file);
  with_json_context(settings_file.string(), [&] { check_t5_generation(settings); });

  for (const auto& [name, tensor] : checkpoint.tensors)
    model.tensors[name] = checkpoint.adapters.contains(name) ? checkpoint.floats(name) : tensor.to(DType::F32);
  with_context(model.folder.string(), [&] {
    const Layers layers(model.tensors);
    const Tensor shared = layers.tensor("shared.weight", {model.vocabulary, model.width});
    for (const char* name : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight"})
      model.tensors.emplace(name, shared);
    if (!scales_head) return;
    const Tensor scale = Tensor::full(DType::F32, {1}, 1 / std::sqrt(static_cast<double>(model.width)));
    model.tensors["lm_head.weight"] = with_scaled_columns(model.tensors["lm_head.weight"], scale);
  });
  model.hash = Digest().add(checkpoint.hash(), config.dump()).text();
  return model;
}

T5Checkpoint open_t5(const std::string& model) { return read_t5(llm::open_checkpoint({.model = model})); }

T5Checkpoint prepared_for_quantization(T5Checkpoint model) {
  StreamRotation rotation(model);
  rotation.rotate_stack("encoder", model.encoder_layers);
  rotation.rotate_stack("decoder", model.decoder_layers);
  std::vector<std::string> cross_attention;
  for (int64_t i = 0; i < model.decoder_layers; ++i) {
    for (const char* name : {"k", "v"})
      cross_attention.push_back(format("decoder.block.{}.layer.1.EncDecAttention.{}", i, name));
  }
  rotation.rotate_readers("encoder.final_layer_norm", cross_attention);
  rotation.rotate_readers("decoder.final_layer_norm", {"lm_head"});
  model.tensors["lm_head.weight"] = centred_head(model.tensors["lm_head.weight"]);
  return model;
}

}  // namespace hexcast::tasks
