#include "hexcast/api/plan.h"

#include <cmath>

#include "hexcast/api/idle_flags.h"

namespace hexcast::api {
namespace {

constexpr double kDefaultSqnr = 30;

void check_scheme(const quant::Scheme& scheme, const qnn::Chip& chip) {
  if (scheme.needs_16x16() && !chip.has_16x16()) {
    fail("{} cannot multiply two 16-bit tensors, so it cannot run {}; use 16a8w", chip.describe(), scheme.name);
  }
  if (!scheme.activations && !chip.has_fp16)
    fail("{} has no fp16, so it cannot run {}; use 16a8w", chip.describe(), scheme.name);
}

void suit_chip(const qnn::Chip& chip, quant::Recipe& recipe) {
  recipe.options.has_16x16 = chip.has_16x16();
  recipe.options.has_fp16 = chip.has_fp16;
  check_scheme(recipe.options.scheme, chip);
  for (const quant::Rule& rule : recipe.rules) {
    if (rule.scheme) check_scheme(*rule.scheme, chip);
  }
}

AccuracyTarget checked_target(AccuracyTarget target, const Scoring& scoring) {
  if (target.top1_drop && scoring.labels.empty()) throw UsageError("--target_top1_drop needs --labels");
  if (target.metric_drop && !scoring.metric) throw UsageError("a target for the metric's drop needs a metric");
  if (target.metric_drop && target.top1_drop) throw UsageError("aim at top-1 or at a metric of your own, not at both");
  if (!std::isfinite(target.sqnr_db.value_or(0)) || !(target.top1_drop.value_or(0) >= 0) ||
      !(target.metric_drop.value_or(0) >= 0)) {
    throw UsageError("a target needs a finite SQNR, and a drop of 0 or more");
  }
  if (!target.is_given()) target.sqnr_db = kDefaultSqnr;
  return target;
}

void refuse_settings_for_quantization(const QuantizeSettings& settings) {
  const GivenFlags flags = {{"--activation_observer", !settings.observer.empty()},
                            {"--per_tensor", !settings.per_channel},
                            {"--per_channel_embedding", settings.per_channel_embedding},
                            {"--act_symmetric", settings.symmetric_activations},
                            {"--eps", settings.epsilon > 0},
                            {"--refine", settings.refine.value_or(false)}};
  refuse_given(flags, "where no layer gets its encodings from hexcast; leave the flag out");
}

}  // namespace

void keep_as_given(const QuantizeOptions& options, Plan& plan) {
  const QuantizeSettings& settings = options.settings;
  if (!settings.recipe.empty())
    throw UsageError(format("--recipe has no effect, as {} keeps its own encodings", options.model.string()));
  refuse_settings_for_quantization(settings);
  warn(format("{} keeps its own encodings, and what has none runs in fp16; no scheme applies", options.model.string()));
  if (!settings.target.is_given()) plan.target.reset();
  plan.recipe.hold_out = 0;
}

Plan make_plan(const QuantizeOptions& options, std::string_view default_scheme) {
  const QuantizeSettings& settings = options.settings;
  std::string scheme = settings.scheme;
  if (scheme.empty() && settings.target.is_given()) scheme = "auto";
  if (scheme.empty() && settings.recipe.empty()) scheme = default_scheme;
  if (scheme != "auto" && settings.target.is_given())
    throw UsageError(format("a target needs -c auto, but the scheme is {}", scheme));

  Plan plan = {settings.recipe.empty() ? quant::Recipe() : quant::read_recipe(settings.recipe), std::nullopt};
  quant::Recipe& recipe = plan.recipe;
  quant::Options& chosen = recipe.options;
  if (scheme == "auto") {
    plan.target = checked_target(settings.target, options.scoring);
    chosen.scheme = quant::schemes().front();
    chosen.mixed = true;
    recipe.hold_out = options.eval_list.empty() ? kHoldOut : 0;
  } else if (!scheme.empty()) {
    chosen.scheme = quant::find_scheme(scheme);
  }
  if (!settings.observer.empty()) chosen.observer = quant::find_observer(settings.observer);
  chosen.per_channel = chosen.per_channel && settings.per_channel;
  chosen.per_channel_embedding = chosen.per_channel_embedding || settings.per_channel_embedding;
  chosen.symmetric_activations = chosen.symmetric_activations || settings.symmetric_activations;
  if (settings.epsilon > 0) chosen.least_scale = settings.epsilon;

  const auto is_narrow = [](const quant::Rule& rule) { return rule.scheme && rule.scheme->has_narrow_weights(); };
  if (!recipe.sets_refine)
    chosen.refine = plan.target || chosen.scheme.has_narrow_weights() || std::ranges::any_of(recipe.rules, is_narrow);
  chosen.refine = settings.refine.value_or(chosen.refine);
  if (!plan.quantizes()) refuse_settings_for_quantization(settings);
  if (options.chip.is_given()) suit_chip(resolve(options.chip), recipe);
  return plan;
}

}  // namespace hexcast::api
