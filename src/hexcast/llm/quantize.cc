#include "hexcast/llm/quantize.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/blocks.h"
#include "hexcast/pipeline/block_space.h"
#include "hexcast/search/search.h"

namespace hexcast::llm {
namespace {

quant::QuantizedNodes nodes_of(const ir::Graph& quantized) {
  quant::QuantizedNodes nodes;
  nodes.add(quantized);
  return nodes;
}

/// Searches for the fewest layers with 8-bit weights that meet the target on the held-out tokens.
void search_for_target(const search::Space& space, const Config& config, const Weights& reference,
                       const generate::Tokens& tokens, double target_db, Quantized& result) {
  const int64_t count = std::ssize(tokens);
  const auto logits_of = [&](const ir::Graph& graph) {
    Tensor logits;
    generate::Decoder({host_method(graph)}, {.window = config.window}).feed(tokens, [&](const Tensor& all) {
      logits = all;
    });
    return logits;
  };
  const Tensor wanted = float_logits(config, reference, tokens);
  const auto measure = [&](const ir::Graph& quantized, const search::Target& target) {
    const double sqnr_db =
        centred_sqnr_db(wanted, logits_of(quantized_graph(config, nodes_of(quantized), {count, count})));
    return search::Judgement{sqnr_db - target.requirement.sqnr_db, sqnr_db};
  };

  // The NPU is a little less exact than the host engine, and other text differs from these tokens.
  constexpr double kSpareDb = 1;
  const search::Outcome found =
      search::Search(space, result.recipe, {measure, measure}).run({{target_db, true}, kSpareDb});
  result.nodes = nodes_of(found.graph);
  result.recipe = found.recipe;
  result.target = {target_db, found.judgement.sqnr_db, count};
}

}  // namespace

void check_rules(const Config& config, const quant::Recipe& recipe) {
  const ir::Graph outline = whole_graph(config, weights_without_data(), {1, 1});
  quant::Choices choices;
  try {
    choices = choices_of(outline, recipe);
  } catch (const Error& error) {
    throw Error(error.cause(),
                "every model has the module names of Llama, such as model.layers.0.self_attn.q_proj, "
                "model.layers.0.mlp.up_proj and lm_head");
  }

  const std::vector<quant::Rule> rules = {{.tensors = {"block*_scores", "block*_masked", "block*_mixed", kLogits}}};
  const std::vector<std::vector<const quant::Rule*>> matches = match_rules(outline, rules);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (matches[i].empty() || (!choices[i].on_cpu && choices[i].scheme.activations == ir::kUnsigned16)) continue;
    throw Error(format("the tensor {} must stay on the NPU with 16-bit activations, as the KV cache, the mask and the "
                       "logits are quantized",
                       outline.values[outline.nodes[i].outputs[0]].name),
                format(R"(end the recipe with a rule that has tensor = ["{}"], scheme = "16a8w" and cpu = false)",
                       join(rules[0].tensors, R"(", ")")));
  }
}

Quantized quantize(const Config& config, const Weights& weights, const Weights& reference, QuantizeJob job) {
  const int64_t length = job.windows.shape()[1];
  const bool holds_out = job.recipe.options.settings.mixed;
  const int64_t count = job.windows.shape()[0] - (holds_out ? 1 : 0);
  if (count == 0)
    fail("a target needs a window of {} tokens that calibration has not seen, so give at least {} tokens of text",
         length, 2 * length);
  const Tensor windows = generate::rows_of(job.windows, 0, count);

  job.memo.source.add(windows.shape(), windows.bytes());
  pipeline::BlockModel model = blocks_of(config, weights, length);
  if (job.images) {
    add_images(windows, *job.images, model);
    for (const auto& [first_token, embeddings] : job.images->all()) job.memo.source.add(embeddings.bytes());
  }
  const pipeline::BlockSpace space(std::move(model), samples_of(config, windows), job.recipe,
                                   {job.memo, job.scratch, true});
  Quantized result = {.recipe = job.recipe, .calibration_tokens = windows.size()};
  if (!job.target_db) {
    result.nodes = nodes_of(space.quantize(choices_of(space.graph(), job.recipe)));
    return result;
  }

  constexpr int64_t kMostJudged = 512;
  generate::Tokens held_out = generate::rows_of(job.windows, count, 1).to_vector<generate::Token>();
  held_out.resize(std::min(length, kMostJudged));
  search_for_target(space, config, reference, held_out, *job.target_db, result);
  return result;
}

}  // namespace hexcast::llm
