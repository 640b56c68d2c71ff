#include "hexcast/api/llm_plan.h"

#include "hexcast/pipeline/block_space.h"

namespace hexcast::api {
namespace {

constexpr double kDefaultLogitsSqnr = 20;

int kv_bits_of(const LlmBuildOptions& options, const qnn::Chip& chip) {
  if (options.kv_bits != 0 && options.kv_bits != 8 && options.kv_bits != 16)
    throw UsageError(spelled("kv_bits") + " takes 8 or 16");
  if (options.kv_bits == 16 && !chip.has_16x16())
    fail("{} cannot multiply two 16-bit tensors, so its KV cache needs {}", chip.describe(), spelled("kv_bits", "8"));
  return options.kv_bits != 0 ? options.kv_bits : (chip.has_16x16() ? 16 : 8);
}

Ints contexts_of(const LlmBuildOptions& options, int64_t prefill_tokens) {
  constexpr size_t kMostShorter = 7;
  if (options.shorter_contexts.size() > kMostShorter)
    throw UsageError(format("{} takes at most {} lengths", spelled("shorter_contexts"), kMostShorter));
  const int64_t shortest = std::max<int64_t>(prefill_tokens + 1, 4);
  std::set<int64_t> contexts = {options.context};
  for (const int64_t context : options.shorter_contexts) {
    if (context < shortest || context >= options.context)
      throw UsageError(format("{} needs lengths of at least {} and below the {} of {}, but got {}",
                              spelled("shorter_contexts"), shortest, options.context, spelled("max_seq_len"), context));
    contexts.insert(context);
  }
  return {contexts.begin(), contexts.end()};
}

bool suits_language_models(const quant::Scheme& scheme) {
  return scheme.name == "16a8w" || scheme.name == "16a4w" || scheme.name == "16a4w_block";
}

quant::Recipe recipe_of(const LlmBuildOptions& options) {
  const quant::Options defaults = {.scheme = quant::find_scheme("16a8w"), .refine = true, .allows_floats = false};
  if (options.recipe.empty()) return {defaults};
  const quant::Recipe recipe = quant::read_recipe(options.recipe, defaults);
  QuantizeSettings settings = recipe.options.settings;
  const OptionList keys = options_of(settings);
  for (const char* key : {"blocks", "per_channel_embedding"}) {
    if (keys.at(key).is_changed())
      fail("{}: sets {}, which has no effect on a language model; leave it out", options.recipe.string(), key);
  }
  if (options.scheme.empty() && !suits_language_models(recipe.options.scheme))
    fail("{}: a language model needs the scheme 16a8w, 16a4w or 16a4w_block; a rule may give a layer another",
         options.recipe.string());
  return recipe;
}

}  // namespace

llm::Methods methods_of(const LlmBuildOptions& options) {
  if (options.mode != "hybrid" && options.mode != "kv")
    throw UsageError(format("{} takes hybrid or kv, but got {}", spelled("model_mode"), options.mode));
  constexpr int64_t kLongest = 1 << 17;
  if (options.context < 4 || options.context > kLongest)
    throw UsageError(format("{} must be from 4 to {}", spelled("max_seq_len"), kLongest));
  if (options.calibration_tokens.value_or(1) < 1) throw UsageError(spelled("calibration_tokens") + " must be positive");
  const int64_t prefill_tokens = options.mode == "kv" ? 0 : options.prefill_tokens;
  if (options.mode == "hybrid" && (prefill_tokens < 1 || prefill_tokens >= options.context))
    throw UsageError(format("{} must be from 1 to {}, below {}", spelled("prefill_ar_len"), options.context - 1,
                            spelled("max_seq_len")));
  llm::Methods methods = {
      .prefill_tokens = prefill_tokens, .shards = options.shards, .contexts = contexts_of(options, prefill_tokens)};
  methods.share_weights = options.share_weights && methods.count() > 1;
  return methods;
}

LlmPlan make_plan(const LlmBuildOptions& options, const qnn::Chip& chip) {
  if (options.emulated_samples.value_or(0) > 1)
    throw UsageError(format("the check has one text, so {} takes only 0 or 1", spelled("emulate")));
  const llm::Target target = target_of(options);
  const std::string scheme = options.scheme.empty() && target.is_given() ? "auto" : options.scheme;
  if (scheme != "auto" && target.is_given())
    throw UsageError(format("a target needs {}, but the scheme is {}", spelled("ptq", "auto"), scheme));

  LlmPlan plan = {recipe_of(options)};
  quant::Options& chosen = plan.recipe.options;
  if (scheme == "auto") {
    plan.target = target.is_given() ? target : llm::Target{kDefaultLogitsSqnr};
    if (chosen.settings.hold_out == 0)
      fail("{}: has hold_out = 0, but a target is measured on held-out text", options.recipe.string());
    // A perplexity needs more tokens than an SQNR does.
    if (target.perplexity_rise && !chosen.settings.hold_out) chosen.settings.hold_out = kHoldOut;
    chosen.scheme = pipeline::cheapest_block_scheme();
    chosen.settings.mixed = true;
  } else if (!scheme.empty()) {
    chosen.scheme = quant::find_scheme(scheme);
    if (!suits_language_models(chosen.scheme))
      throw UsageError(format("{} takes 16a8w, 16a4w, 16a4w_block or auto, but got {}", spelled("ptq"), scheme));
  }
  chosen.operand_bits = kv_bits_of(options, chip);
  suit_chip(chip, plan.recipe);
  return plan;
}

}  // namespace hexcast::api
