#include "hexcast/llm/weights.h"

#include <cmath>
#include <set>

#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/graph.h"
#include "hexcast/llm/rotation.h"
#include "hexcast/quant/weights.h"

namespace hexcast::llm {
namespace {

/// The parts of a tensor's name, such as "layers.0.", "mlp.up_proj" and "weight".
struct Name {
  explicit Name(const std::string& text) : kind(text.substr(text.rfind('.') + 1)) {
    const size_t start = text.starts_with("layers.") ? text.find('.', 7) + 1 : 0;
    block = text.substr(0, start);
    module = text.substr(start, text.rfind('.') - start);
  }

  std::string block;
  std::string module;
  std::string kind;
};

/// Where a tensor's rows stand in the checkpoint.
struct Place {
  std::string name;
  int64_t first_row = 0;
  /// The row count of the stored tensor if it fuses several layers, or else 0.
  int64_t all_rows = 0;
};

/// Phi fuses several linear layers into one tensor.
Place place_of(const Checkpoint& checkpoint, const Config& config, const std::string& text) {
  if (checkpoint.tensors.contains(text)) return {text};
  if (text == kEmbeddingScales || (text == "lm_head.weight" && config.ties_embeddings)) return {"embed_tokens.weight"};
  const int64_t queries = config.heads * config.head_size;
  const int64_t keys = config.kv_heads * config.head_size;
  const std::map<std::string, Place> fused = {
      {"self_attn.q_proj", {"self_attn.qkv_proj", 0, queries + 2 * keys}},
      {"self_attn.k_proj", {"self_attn.qkv_proj", queries, queries + 2 * keys}},
      {"self_attn.v_proj", {"self_attn.qkv_proj", queries + keys, queries + 2 * keys}},
      {"mlp.gate_proj", {"mlp.gate_up_proj", 0, 2 * config.mlp_width}},
      {"mlp.up_proj", {"mlp.gate_up_proj", config.mlp_width, 2 * config.mlp_width}}};
  const Name name(text);
  if (!fused.contains(name.module)) return {text};
  Place place = fused.at(name.module);
  place.name = name.block + place.name + "." + name.kind;
  return checkpoint.tensors.contains(place.name) ? place : Place{text};
}

void scale(Tensor& tensor, double factor) {
  for (float& value : tensor.mutable_values<float>()) value *= static_cast<float>(factor);
}

/// Scales each row to magnitude 1, and returns the factors that restore the rows.
Tensor normalize_rows(Tensor& table) {
  const int64_t width = table.shape()[1];
  std::vector<float> scales;
  for (int64_t first = 0; first < table.size(); first += width) {
    const std::span<float> row = table.mutable_values<float>().subspan(first, width);
    const float magnitude = scales.emplace_back(ir::range_of(row).magnitude());
    for (float& value : row) value = magnitude > 0 ? value / magnitude : 0;
  }
  return Tensor::of({std::ssize(scales), 1}, scales);
}

class FloatWeights {
 public:
  FloatWeights(const Checkpoint& checkpoint, const Config& config, bool rotated)
      : checkpoint_(checkpoint), config_(config), rotated_(rotated), stream_(config.width), head_(config.head_size) {}

  std::optional<ir::Value> operator()(const std::string& text, const Shape& shape) const {
    const Name name(text);
    const Place place = place_of(checkpoint_, config_, text);
    if (!checkpoint_.tensors.contains(place.name)) return std::nullopt;
    Tensor tensor = checkpoint_.floats(place.name);
    if (place.all_rows > 0) {
      const size_t row = tensor.bytes().size() / place.all_rows;
      tensor = Tensor(DType::F32, shape, tensor.bytes().slice(place.first_row * row, shape[0] * row)).clone();
    }
    if (config_.is_gemma && name.module.ends_with("norm")) {
      for (float& gain : tensor.mutable_values<float>()) gain += 1;
    }
    if (config_.is_gemma && name.module == "embed_tokens") scale(tensor, std::sqrt(config_.width));
    if (name.module == (config_.has_qk_norms ? "self_attn.q_norm" : "self_attn.q_proj"))
      scale(tensor, config_.score_scale);
    if (rotated_) rotate(name, tensor);
    if (name.module == "embed_tokens") {
      const Tensor scales = normalize_rows(tensor);
      if (text == kEmbeddingScales) tensor = scales;
    }
    return ir::Value{replaced(text, ".", "_"), {DType::F32, shape}, tensor};
  }

 private:
  /// Folds the Hadamard rotation into a weight. An RMSNorm commutes with the rotation once the norm's gain is folded
  /// into the layers that read its output.
  void rotate(const Name& name, Tensor& tensor) const {
    const std::string& module = name.module;
    const bool is_matrix = name.kind == "weight";
    if (module == "norm" || module.ends_with("layernorm")) {
      std::ranges::fill(tensor.mutable_values<float>(), 1);
    } else if (module == "embed_tokens") {
      stream_.apply(tensor);
    } else if (module == "self_attn.o_proj" || module == "mlp.down_proj") {
      if (module == "self_attn.o_proj" && is_matrix) head_.apply(tensor);
      stream_.apply_to_columns(tensor);
    } else if (is_matrix && !module.ends_with("norm")) {
      const std::string norm =
          module == "lm_head" ? "norm" : (module.starts_with("mlp") ? "post_attention_layernorm" : "input_layernorm");
      const std::vector<float> gains = checkpoint_.floats(name.block + norm + ".weight").to_vector<float>();
      const std::span<float> values = tensor.mutable_values<float>();
      for (auto row = values.begin(); row != values.end(); row += config_.width)
        std::transform(gains.begin(), gains.end(), row, row, std::multiplies{});
      stream_.apply(tensor);
    }
    if (module == "self_attn.v_proj") head_.apply_to_columns(tensor);
  }

  const Checkpoint& checkpoint_;
  const Config& config_;
  bool rotated_;
  Rotation stream_;
  Rotation head_;
};

}  // namespace

void check_tensors(const Checkpoint& checkpoint, const Config& config) {
  std::set<std::string> used;
  const Weights check = [&](const std::string& name, const Shape& shape) {
    const Place place = place_of(checkpoint, config, name);
    const auto stored = checkpoint.tensors.find(place.name);
    if (stored == checkpoint.tensors.end()) {
      if (!name.ends_with(".bias")) fail("the checkpoint lacks the tensor {}", name);
    } else if (const Shape wanted = place.all_rows > 0 ? with_item(shape, 0, place.all_rows) : shape;
               stored->second.shape() != wanted && name != kEmbeddingScales) {
      fail("the checkpoint's {} has shape {}, but its configuration implies {}", place.name,
           to_string(stored->second.shape()), to_string(wanted));
    }
    // transformers would drop such a bias, though the model may have been trained with it.
    const auto is_this_bias = [&](const std::string& layer) { return name.ends_with("." + layer + ".bias"); };
    if (stored != checkpoint.tensors.end() && name.ends_with(".bias") &&
        std::ranges::none_of(config.biased_layers, is_this_bias))
      fail("the checkpoint has {}, but its model_type, attention_bias and mlp_bias give that layer no bias",
           place.name);
    used.insert(place.name);
    return weights_without_data()(name, shape);
  };
  whole_graph(config, check, {1, 1});
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (config.has_images && is_of_vision_encoder(name)) continue;
    if (!used.contains(name)) fail("the checkpoint has a tensor {}, which no model that hexcast implements has", name);
  }
}

Weights float_weights(const Checkpoint& checkpoint, const Config& config, bool rotated) {
  return FloatWeights(checkpoint, config, rotated);
}

Weights compact_weights(const Weights& floats) {
  return [floats](const std::string& name, const Shape& shape) {
    std::optional<ir::Value> value = floats(name, shape);
    if (shape.size() == 2 && !name.starts_with("embed_tokens")) {
      value->type.encoding = quant::encode_weights(*value->data, 0, ir::kSigned8);
      value->data = quantize(*value->data, *value->type.encoding);
    }
    return value;
  };
}

Weights weights_without_data() {
  return [](const std::string& name, const Shape& shape) {
    return name.ends_with(".bias") ? std::nullopt : std::optional(ir::Value{"", {DType::F32, shape}, Tensor()});
  };
}

}  // namespace hexcast::llm
