#include "hexcast/api/plan.h"

#include <cmath>

#include "hexcast/api/unused_options.h"
#include "hexcast/pipeline/block_space.h"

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

AccuracyTarget checked_target(AccuracyTarget target, const Scoring& scoring) {
  if (target.top1_drop && scoring.labels.empty())
    throw UsageError(format("{} needs {}", spelled("target_top1_drop"), spelled("labels")));
  if (target.metric_drop && !scoring.metric) throw UsageError("`target_metric_drop` needs a `metric`");
  if ((target.top1_drop && target.map_drop) || (target.metric_drop && (target.top1_drop || target.map_drop)))
    throw UsageError("aim at only one of top-1, mAP and a metric of your own");
  if (!std::isfinite(target.sqnr_db.value_or(0)) || !(target.top1_drop.value_or(0) >= 0) ||
      !(target.metric_drop.value_or(0) >= 0)) {
    throw UsageError("a target needs a finite SQNR, and a drop of 0 or more");
  }
  if (!target.is_given()) target.sqnr_db = kDefaultSqnr;
  return target;
}

void refuse_settings_for_quantization(const QuantizeSettings& settings) {
  refuse_changed(settings, QuantizeSettings::kGroup, "where no layer gets its encodings from hexcast; leave it out");
}

/// Each setting that a recipe may have, and that the user has changed, replaces the recipe's.
void override_recipe(QuantizeSettings given, QuantizeSettings& of_recipe) {
  const OptionList given_list = options_of(given);
  OptionList recipe_list = options_of(of_recipe);
  for (const Option& option : given_list.all()) {
    if (option.is_in_recipes && option.is_changed()) recipe_list.find(option.name())->set(*option.get());
  }
}

}  // namespace

void suit_chip(const qnn::Chip& chip, quant::Recipe& recipe) {
  recipe.options.has_16x16 = chip.has_16x16();
  recipe.options.has_fp16 = chip.has_fp16;
  check_scheme(recipe.options.scheme, chip);
  for (const quant::Rule& rule : recipe.rules) {
    if (rule.scheme) check_scheme(*rule.scheme, chip);
  }
}

void keep_as_given(const QuantizeOptions& options, Plan& plan) {
  const QuantizeSettings& settings = options.settings;
  refuse_changed(settings, "recipe", format(", as {} keeps its own encodings", options.model.string()));
  refuse_settings_for_quantization(settings);
  warn(format("{} keeps its own encodings, and what has none runs in fp16; no scheme applies", options.model.string()));
  if (!settings.target.is_given()) plan.target.reset();
  plan.settings().hold_out = 0;
}

Plan make_plan(const QuantizeOptions& options, std::string_view default_scheme) {
  const QuantizeSettings& settings = options.settings;
  std::string scheme = settings.scheme;
  if (scheme.empty() && settings.target.is_given()) scheme = "auto";
  if (scheme.empty() && settings.recipe.empty()) scheme = default_scheme;
  if (scheme != "auto" && settings.target.is_given())
    throw UsageError(format("a target needs {}, but the scheme is {}", spelled("config", "auto"), scheme));

  Plan plan = {settings.recipe.empty() ? quant::Recipe() : quant::read_recipe(settings.recipe), std::nullopt};
  quant::Recipe& recipe = plan.recipe;
  quant::Options& chosen = recipe.options;
  if (settings.hold_out == 1) throw UsageError(format("{} must be 0, or at least 2", spelled("hold_out")));
  if (scheme == "auto" && settings.hold_out == 0 && options.eval_list.empty())
    throw UsageError(format("a target needs samples that calibration has not seen, so {} needs {}",
                            spelled("hold_out", "0"), spelled("eval_list")));
  override_recipe(settings, chosen.settings);
  if (scheme == "auto") {
    plan.target = checked_target(settings.target, options.scoring);
    chosen.scheme = chosen.settings.blocks > 1 ? pipeline::cheapest_block_scheme() : quant::schemes().front();
    chosen.settings.mixed = true;
    chosen.settings.hold_out = settings.hold_out.value_or(options.eval_list.empty() ? kHoldOut : 0);
  } else if (!scheme.empty()) {
    chosen.scheme = quant::find_scheme(scheme);
  }
  if (!settings.observer.empty()) chosen.observer = quant::find_observer(settings.observer);

  const auto is_narrow = [](const quant::Rule& rule) { return rule.scheme && rule.scheme->has_narrow_weights(); };
  chosen.refine = chosen.settings.refine.value_or(plan.target || chosen.scheme.has_narrow_weights() ||
                                                  std::ranges::any_of(recipe.rules, is_narrow));
  if (!plan.quantizes()) refuse_settings_for_quantization(settings);
  if (options.chip.is_given()) suit_chip(resolve(options.chip), recipe);
  return plan;
}

}  // namespace hexcast::api
