#include "hexcast/tasks/embed/family.h"

#include <map>

#include "hexcast/base/error.h"

namespace hexcast::tasks {

const EncoderFamily& encoder_family(const std::string& model_type) {
  static const EncoderFamily roberta = {.prefix = "roberta.", .has_offset_positions = true};
  static const std::map<std::string, EncoderFamily> families = {
      {"bert", {.prefix = "bert.", .head_input = "pooler.dense", .head_output = "classifier"}},
      {"distilbert",
       {.prefix = "distilbert.",
        .layers = "transformer.layer",
        .attention = "attention",
        .query = "q_lin",
        .key = "k_lin",
        .value = "v_lin",
        .attention_output = "attention.out_lin",
        .attention_norm = "sa_layer_norm",
        .mlp_input = "ffn.lin1",
        .mlp_output = "ffn.lin2",
        .mlp_norm = "output_layer_norm",
        .head_input = "pre_classifier",
        .head_activation = "relu",
        .head_output = "classifier",
        .has_token_types = false}},
      {"mpnet",
       {.prefix = "mpnet.",
        .attention = "attention.attn",
        .query = "q",
        .key = "k",
        .value = "v",
        .attention_output = "attention.attn.o",
        .attention_norm = "attention.LayerNorm",
        .has_token_types = false,
        .has_offset_positions = true,
        .has_relative_bias = true}},
      {"roberta", roberta},
      {"xlm-roberta", roberta}};
  const auto found = families.find(model_type);
  if (found != families.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [name, family] : families) names.push_back(name);
  fail("has the model_type {}, but an embedding model or a reranker must be one of {}", model_type, join(names, ", "));
}

}  // namespace hexcast::tasks
