// Converts Meta's own Llama checkpoints to Hugging Face's form.

#include <array>

#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::llm {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kNames = {{
    {"tok_embeddings.", "embed_tokens."},
    {"output.", "lm_head."},
    {"attention_norm.", "input_layernorm."},
    {"ffn_norm.", "post_attention_layernorm."},
    {"attention.wq.", "self_attn.q_proj."},
    {"attention.wk.", "self_attn.k_proj."},
    {"attention.wv.", "self_attn.v_proj."},
    {"attention.wo.", "self_attn.o_proj."},
    {"feed_forward.w1.", "mlp.gate_proj."},
    {"feed_forward.w2.", "mlp.down_proj."},
    {"feed_forward.w3.", "mlp.up_proj."},
}};

/// Permutes the rows of a query or key projection. Meta's RoPE rotates interleaved pairs of elements, while Hugging
/// Face's pairs the two halves of a head.
Tensor deinterleave_rope_rows(const Tensor& weights, int64_t head_size) {
  const Shape& shape = weights.shape();
  if (shape.size() != 2 || head_size < 2 || shape[0] % head_size != 0) fail("its heads do not fit params.json");
  return weights.reshaped({shape[0] / head_size, head_size / 2, 2, shape[1]}).transposed({0, 2, 1, 3}).reshaped(shape);
}

Json config_of(const Json& params, const formats::NamedTensors& tensors, const std::string& model_size) {
  const auto rows_of = [&](const char* name) {
    if (!tensors.contains(name) || tensors.at(name).rank() != 2) fail("does not belong to a Llama checkpoint");
    return tensors.at(name).shape()[0];
  };
  Json config = {{"model_type", "llama"},
                 {"hidden_size", params.at("dim")},
                 {"num_hidden_layers", params.at("n_layers")},
                 {"num_attention_heads", params.at("n_heads")},
                 {"num_key_value_heads", params.value("n_kv_heads", Json())},
                 {"rms_norm_eps", params.value("norm_eps", 1e-5)},
                 {"rope_theta", params.value("rope_theta", 1e4)},
                 {"vocab_size", rows_of("embed_tokens.weight")},
                 {"intermediate_size", rows_of("layers.0.mlp.up_proj.weight")},
                 {"tie_word_embeddings", true}};
  if (params.value("use_scaled_rope", false)) {
    // Llama 3.2's 1B and 3B scale RoPE by 32, and all of Llama 3.1 by 8.
    const std::string size = replaced(model_size, "b", "B");
    if (!size.empty() && !size.ends_with('B'))
      throw UsageError(format("{} takes 1B, 3B, 8B and so on, but got {}", spelled("model_size"), size));
    const bool is_small = size.empty() ? params.at("dim") < 4096 : size == "1B" || size == "3B";
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", params.value("rope_scale_factor", is_small ? 32.0 : 8.0)},
                              {"low_freq_factor", 1},
                              {"high_freq_factor", params.value("high_freq_factor", 4.0)},
                              {"original_max_position_embeddings", 8192}};
  }
  return config;
}

}  // namespace

Checkpoint open_meta(const Source& source) {
  const Path folder = source.checkpoint.parent_path();
  const Path params_file = source.params.empty() ? folder / "params.json" : source.params;
  const Json params = read_json(params_file);
  const int64_t head_size = with_json_context(params_file.string(), [&] {
    return params.at("dim").get<int64_t>() / std::max<int64_t>(params.at("n_heads").get<int64_t>(), 1);
  });
  Checkpoint checkpoint = {{}, {}, folder / "tokenizer.model", {}};
  const Bytes file = map_file(source.checkpoint);
  with_context(source.checkpoint.string(), [&] {
    for (const auto& [given_name, tensor] : formats::read_state_dict(file)) {
      std::string name = given_name;
      for (const auto& [theirs, ours] : kNames) name = replaced(name, theirs, ours);
      const bool gets_rope = name.ends_with("q_proj.weight") || name.ends_with("k_proj.weight");
      if (name != "rope.freqs")
        checkpoint.tensors[name] = gets_rope ? deinterleave_rope_rows(tensor, head_size) : tensor;
    }
  });
  checkpoint.config =
      with_json_context(params_file.string(), [&] { return config_of(params, checkpoint.tensors, source.model_size); });
  return checkpoint;
}

}  // namespace hexcast::llm
