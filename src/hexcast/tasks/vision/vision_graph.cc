#include "hexcast/tasks/vision/vision_graph.h"

#include "hexcast/llm/checkpoint/vision_sizes.h"
#include "hexcast/llm/rotation.h"
#include "hexcast/tasks/layers.h"

namespace hexcast::tasks {
namespace {

using namespace ir;

constexpr const char* kProjector = "connector.modality_projection.proj";

/// The defaults are those of transformers.
struct VisionConfig : llm::VisionSizes {
  explicit VisionConfig(const Json& model) : VisionSizes(model), json(model.at("vision_config")) {}

  Json json;
  int64_t width = json.value("hidden_size", 1152);
  int64_t layer_count = json.value("num_hidden_layers", 12);
  int64_t head_count = json.value("num_attention_heads", 16);
  double epsilon = json.value("layer_norm_eps", 1e-6);
  std::string activation = json.value("hidden_act", "gelu_pytorch_tanh");
};

class VisionBuilder {
 public:
  VisionBuilder(VisionConfig config, const formats::NamedTensors& tensors)
      : config_(std::move(config)), layers_(tensors) {}

  Graph build(int64_t decoder_width) && {
    Var hidden =
        embed_patches(layers_.input("pixel_values", DType::F32, {1, 3, config_.image_size, config_.image_size}));
    for (int64_t i = 0; i < config_.layer_count; ++i) {
      const std::string layer = format("vision_model.encoder.layers.{}", i);
      hidden = mlp(layer, attend(layer, hidden));
    }
    hidden = pixel_shuffle(layers_.layer_norm("vision_model.post_layernorm", hidden, config_.epsilon));
    return std::move(layers_.builder()).finish({layers_.linear(kProjector, hidden, decoder_width)});
  }

 private:
  Var embed_patches(Var pixels) {
    const std::string module = "vision_model.embeddings";
    const int64_t patch = config_.patch_size;
    layers_.enter(module + ".patch_embedding", "conv2d.default");
    const Vars inputs = {pixels, layers_.weight(module + ".patch_embedding.weight", {config_.width, 3, patch, patch}),
                         layers_.weight(module + ".patch_embedding.bias", {config_.width})};
    const Var patches =
        swap_axes(merge_axes(layers_.builder().add(Conv{{patch, patch}, {0, 0}, {1, 1}}, inputs), 2, 4), 1, 2);
    layers_.enter(module, "add.Tensor");
    return patches + layers_.weight(module + ".position_embedding.weight", {patches.size(1), config_.width});
  }

  Var attend(const std::string& layer, Var hidden) {
    const std::string module = layer + ".self_attn";
    const Var normed = layers_.layer_norm(layer + ".layer_norm1", hidden, config_.epsilon);
    const auto heads = [&](const char* projection) {
      return Layers::split_heads(layers_.linear(module + projection, normed, config_.width), config_.head_count);
    };
    const Vars operands = {heads(".q_proj"), swap_axes(heads(".k_proj"), 2, 3), heads(".v_proj")};
    const Var attended = layers_.attention(module, operands[0], operands[1], operands[2], {});
    return layers_.add_branch(module, hidden, layers_.linear(module + ".out_proj", attended, config_.width));
  }

  Var mlp(const std::string& layer, Var hidden) {
    const Var normed = layers_.layer_norm(layer + ".layer_norm2", hidden, config_.epsilon);
    const Var widened = layers_.linear(layer + ".mlp.fc1", normed);
    layers_.enter(layer + ".mlp", "gelu.default");
    const Var activated = layers_.builder().add(activation_named(config_.activation), {widened});
    return layers_.add_branch(layer, hidden, layers_.linear(layer + ".mlp.fc2", activated, config_.width));
  }

  /// Each square of patches becomes one token.
  Var pixel_shuffle(Var hidden) {
    layers_.enter("connector", "permute.default");
    const int64_t scale = config_.scale_factor;
    const int64_t side = config_.image_size / config_.patch_size / scale;
    const Var squares = swap_axes(reshape(hidden, {side, scale, side, scale * config_.width}), 1, 2);
    return reshape(squares, {1, side * side, -1});
  }

  VisionConfig config_;
  Layers layers_;
};

}  // namespace

Graph vision_encoder(const llm::Checkpoint& checkpoint, int64_t width, bool is_rotated) {
  formats::NamedTensors tensors;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (llm::is_of_vision_encoder(name)) tensors[name] = checkpoint.floats(name);
  }
  return with_json_context(checkpoint.folder.string(), [&] {
    const VisionConfig config(checkpoint.config);
    if (tensors.contains(format("vision_model.encoder.layers.{}.layer_norm1.weight", config.layer_count)))
      fail("its vision encoder has more layers than config.json says");
    if (is_rotated) {
      const std::string name = std::string(kProjector) + ".weight";
      Layers(tensors).tensor(name, {width, -1});
      llm::Rotation(width).apply_to_columns(tensors.at(name));
    }
    return VisionBuilder(config, tensors).build(width);
  });
}

}  // namespace hexcast::tasks
