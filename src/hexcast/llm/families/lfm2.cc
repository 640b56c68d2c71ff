// LFM2, most of whose blocks have a gated short convolution in place of attention.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family lfm2_family() {
  Family family;
  family.defaults["lfm2"] = R"({"vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
      "norm_eps": 1e-5, "tie_word_embeddings": true, "rope_theta": 1e6, "conv_L_cache": 3, "block_multiple_of": 256,
      "block_ffn_dim_multiplier": 1.0, "block_auto_adjust_ff_dim": true})";
  family.translate = [](Json& settings) {
    settings["rms_norm_eps"] = settings.value("norm_eps", 1e-5);
    settings["hidden_act"] = "silu";
    if (settings.contains("tie_embedding")) settings["tie_word_embeddings"] = settings["tie_embedding"];
    int64_t width = size_at(settings, "block_ff_dim", size_at(settings, "intermediate_size"));
    if (settings.value("block_auto_adjust_ff_dim", false)) {
      width = 2 * width / 3;
      if (settings.contains("block_ffn_dim_multiplier")) {
        const double scaled = factor_at(settings, "block_ffn_dim_multiplier") * static_cast<double>(width);
        width = round_up(static_cast<int64_t>(scaled), size_at(settings, "block_multiple_of"));
      }
    }
    settings["intermediate_size"] = width;
  };
  family.describe = [](const Json& settings, Config& config) {
    using enum Role;
    config.has_qk_norms = true;
    config.convolution_taps = taps_at(settings, "conv_L_cache");
    if (settings.value("conv_bias", false)) config.biased_layers = {MixerInput, Convolution, MixerOutput};
    config.layout.modules = {{"operator_norm", {AttentionNorm}},
                             {"self_attn.q_layernorm", {QueryNorm}},
                             {"self_attn.k_layernorm", {KeyNorm}},
                             {"self_attn.out_proj", {AttentionOutput}},
                             {"ffn_norm", {MlpNorm}},
                             {"feed_forward.w1", {Gate}},
                             {"feed_forward.w3", {Up}},
                             {"feed_forward.w2", {Down}},
                             {"embedding_norm", {FinalNorm}}};
  };
  family.describe_block = [](const Json& settings, int64_t layer, Config::Block& block) {
    const Ints attending = settings.value("full_attn_idxs", Ints{layer});
    block.is_recurrent = is_listed_as(settings, layer, "conv").value_or(std::ranges::count(attending, layer) == 0);
  };
  return family;
}

}  // namespace hexcast::llm
