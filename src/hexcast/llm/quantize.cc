#include "hexcast/llm/quantize.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/blocks.h"
#include "hexcast/llm/calibration.h"
#include "hexcast/llm/sensitivity.h"
#include "hexcast/pipeline/block_space.h"

namespace hexcast::llm {
namespace {

/// Returns the windows to calibrate on, and those that are held out.
std::pair<Tensor, Tensor> split_windows(const Tensor& windows, const QuantizeSettings& settings) {
  const int64_t count = windows.shape()[0];
  const int64_t length = windows.shape()[1];
  // Without an interval, a search holds out the last window.
  const int64_t interval = std::min(settings.hold_out.value_or(settings.mixed ? count : 0), count);
  if (interval == 1)
    fail("a target needs a window of {} tokens that calibration has not seen, so the text and {} must have at least {}",
         length, spelled("calibration_tokens"), 2 * length);
  generate::Tokens seen;
  generate::Tokens held_out;
  for (int64_t i = 0; i < count; ++i) {
    std::ranges::copy(generate::rows_of(windows, i, 1).values<generate::Token>(),
                      std::back_inserter(interval > 0 && (i + 1) % interval == 0 ? held_out : seen));
  }
  return {Tensor::of({std::ssize(seen) / length, length}, seen),
          Tensor::of({std::ssize(held_out) / length, length}, held_out)};
}

/// GPTQ fits 4-bit weights so closely to its text that they are worse on other text.
bool may_overfit(const quant::Recipe& recipe) {
  return recipe.options.refine && (recipe.options.scheme.has_narrow_weights() || recipe.options.settings.mixed);
}

/// A small model loses the most at 4 bits, and more tokens cost it only a few minutes.
bool is_small(const Config& config) {
  constexpr int64_t kMostWeights = 500'000'000;
  const ir::Graph outline = whole_graph(config, weights_without_data(config), {1, 1});
  int64_t count = 0;
  for (const ir::Value& value : outline.values) count += value.data ? element_count(value.type.shape) : 0;
  return count <= kMostWeights;
}

}  // namespace

int64_t default_calibration_tokens(const Config& config, const quant::Recipe& recipe) {
  return may_overfit(recipe) && is_small(config) ? 16384 : 8192;
}

int64_t varied_token_count(const Config& config, const quant::Recipe& recipe, int64_t calibration_tokens) {
  return may_overfit(recipe) ? divide_up(calibration_tokens, is_small(config) ? 2 : 4) : 0;
}

int64_t common_tokens_for(const Config& config, const quant::Recipe& recipe) {
  const bool has_blocks = recipe.options.scheme.weights == ir::kBlockwise4 || recipe.options.settings.mixed;
  const int64_t count = config.vocabulary / 4 / ir::kBlockSize * ir::kBlockSize;
  return has_blocks && config.width % ir::kBlockSize == 0 ? count : 0;
}

void check_rules(const Config& config, const quant::Recipe& recipe) {
  const ir::Graph outline = whole_graph(config, weights_without_data(config), {1, 1});
  quant::Choices choices;
  try {
    choices = choices_of(outline, recipe);
  } catch (const Error& error) {
    throw Error(error.cause(),
                "every model has the module names of Llama, such as model.layers.0.self_attn.q_proj, "
                "model.layers.0.mlp.up_proj and lm_head");
  }

  std::vector<quant::Rule> rules = {{.tensors = {"block*_scores", "block*_masked", "block*_mixed", kLogits}}};
  if (config.blocks_with_kv_cache().empty()) rules[0].tensors = {kLogits};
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
  const auto [seen, held_out] = split_windows(job.windows, job.recipe.options.settings);
  const Tensor windows = job.varied_windows ? join_windows(*job.varied_windows, seen) : seen;

  job.memo.source.add(windows.shape(), windows.bytes());
  const Weights stored = with_byte_tables(config, weights);
  pipeline::BlockModel model = blocks_of(config, stored, length);
  if (job.images) {
    add_images(windows, *job.images, model);
    for (const auto& [first_token, embeddings] : job.images->all()) job.memo.source.add(embeddings.bytes());
  }
  const quant::Samples samples = samples_of(config, windows);
  job.memo.source.add(config.common_tokens);
  pipeline::BlockOptions options = {job.memo, job.scratch};
  const bool is_mixed = job.recipe.options.settings.mixed;
  if (job.target.is_given() || (job.recipe.options.scheme.has_narrow_weights() && !is_mixed)) {
    options.noises =
        job.memo.remember(Digest("noises"), [&] { return noises_of_layers(config, stored, model, samples); });
  }
  // A search, and the recipe that it writes, name the wide layers themselves.
  if (!is_mixed) options.wide_layers = choose_wide_layers(options.noises);
  const pipeline::BlockSpace space(std::move(model), samples, job.recipe, options);
  Quantized result = {.recipe = job.recipe, .calibration_tokens = seen.size()};
  if (!job.target.is_given()) {
    result.nodes = quant::QuantizedNodes::of(space.quantize(choices_of(space.graph(), job.recipe)));
    return result;
  }
  const auto [found, reached] =
      search_for_target(space, job.recipe, {config, reference, held_out, job.target, job.size_of});
  result.nodes = quant::QuantizedNodes::of(found.graph);
  result.recipe = found.recipe;
  result.target = reached;
  return result;
}

}  // namespace hexcast::llm
