// The module and the shape of each role.

#include "hexcast/llm/config.h"

namespace hexcast::llm {

std::string Config::module_of(Role role) const {
  using enum Role;
  switch (role) {
    case Embedding:
    case EmbeddingScales: return "embed_tokens";
    case Positions: return "embed_positions";
    case PerLayerEmbedding:
    case PerLayerScales: return "embed_tokens_per_layer";
    case PerLayerProjection: return "per_layer_model_projection";
    case PerLayerNorm: return "per_layer_projection_norm";
    case AttentionNorm: return "input_layernorm";
    case Query: return "self_attn.q_proj";
    case Key: return "self_attn.k_proj";
    case Value: return "self_attn.v_proj";
    case QueryNorm: return "self_attn.q_norm";
    case KeyNorm: return "self_attn.k_norm";
    case AttentionGate: return "self_attn.output_gate";
    case AttentionOutput: return "self_attn.o_proj";
    case MixerInput: return has_delta_nets() ? "linear_attn.in_proj_qkv" : "conv.in_proj";
    case Convolution: return has_delta_nets() ? "linear_attn.conv1d" : "conv.conv";
    case MixerOutput: return has_delta_nets() ? "linear_attn.out_proj" : "conv.out_proj";
    case MixerGate: return "linear_attn.in_proj_z";
    case MixerStrength: return "linear_attn.in_proj_b";
    case MixerDecay: return "linear_attn.in_proj_a";
    case DecayBias: return "linear_attn.dt_bias";
    case DecayRates: return "linear_attn.A_log";
    case MixerNorm: return "linear_attn.norm";
    case AttentionBranchNorm: return "post_attention_layernorm";
    case MlpNorm: return has_branch_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm";
    case Router: return "mlp.gate";
    case Gate: return "mlp.gate_proj";
    case Up: return "mlp.up_proj";
    case Down: return "mlp.down_proj";
    case MlpBranchNorm: return "post_feedforward_layernorm";
    case PerLayerGate: return "per_layer_input_gate";
    case PerLayerOutput: return "per_layer_projection";
    case PerLayerBranchNorm: return "post_per_layer_input_norm";
    case BlockScale: return "layer_scalar";
    case FinalNorm: return "norm";
    case Head: break;
  }
  return "lm_head";
}

Shape Config::shape_of(const WeightId& id) const {
  using enum Role;
  const auto linear = [&](int64_t outputs, int64_t inputs) {
    return id.is_bias ? Shape{outputs} : Shape{outputs, inputs};
  };
  const Block& block = blocks[id.layer];
  const int64_t recalled = has_delta_nets() ? delta_net.value_heads * delta_net.value_size : width;
  const int64_t convolved = 2 * delta_net.key_heads * delta_net.key_size + recalled;
  switch (id.role) {
    case Embedding:
    case Head: return linear(vocabulary, width);
    case EmbeddingScales: return {vocabulary, 1};
    case Positions: return {learned_positions, width};
    case PerLayerEmbedding: return {per_layer_vocabulary, std::ssize(blocks) * per_layer_width};
    case PerLayerScales: return {per_layer_vocabulary, std::ssize(blocks)};
    case PerLayerProjection: return linear(std::ssize(blocks) * per_layer_width, width);
    case PerLayerNorm: return {per_layer_width};
    case Query:
    case AttentionGate: return linear(heads * block.head_size, width);
    case Key:
    case Value: return linear(block.kv_heads * block.head_size, width);
    case QueryNorm:
    case KeyNorm: return {block.head_size};
    case AttentionOutput: return linear(width, heads * block.head_size);
    case MixerInput: return linear(has_delta_nets() ? convolved : 3 * width, width);
    case Convolution: return id.is_bias ? Shape{convolved} : Shape{convolved, 1, convolution_taps};
    case MixerOutput: return linear(width, recalled);
    case MixerGate: return linear(recalled, width);
    case MixerStrength:
    case MixerDecay: return linear(delta_net.value_heads, width);
    case DecayBias:
    case DecayRates: return {delta_net.value_heads};
    case MixerNorm: return {delta_net.value_size};
    case Router: return linear(experts.count, width);
    case Gate:
    case Up: return linear(block.mlp_width, width);
    case Down: return linear(width, block.mlp_width);
    case PerLayerGate: return linear(per_layer_width, width);
    case PerLayerOutput: return linear(width, per_layer_width);
    case BlockScale: return {1};
    default: return {width};
  }
}

}  // namespace hexcast::llm
