#pragma once

#include "hexcast/api/common.h"
#include "hexcast/quant/recipe.h"

namespace hexcast::api {

/// By default, every fourth sample stays out of calibration.
inline constexpr int64_t kHoldOut = 4;

/// The settings, with the recipe read and every default filled in.
struct Plan {
  quant::Recipe recipe;
  /// Present for "auto".
  std::optional<AccuracyTarget> target;
  /// By how many dB the search clears the target on the host engine.
  double spare_db = 0;
  bool wants_frontier = false;

  QuantizeSettings& settings() { return recipe.options.settings; }
  bool quantizes() const { return recipe.options.scheme.weights || !recipe.rules.empty(); }
};

/// Fails before any work if the options make no sense, or do not suit the chip.
Plan make_plan(const QuantizeOptions& options, std::string_view default_scheme);

/// Tells the recipe what the chip can do, and fails if one of its schemes needs more.
void suit_chip(const qnn::Chip& chip, quant::Recipe& recipe);

/// For a model that has its own encodings for activations. Only a target that the user gave still applies.
void keep_as_given(const QuantizeOptions& options, Plan& plan);

}  // namespace hexcast::api
