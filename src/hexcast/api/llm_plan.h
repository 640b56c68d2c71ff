#pragma once

#include "hexcast/api/llm.h"
#include "hexcast/api/plan.h"
#include "hexcast/llm/program.h"
#include "hexcast/llm/target.h"

namespace hexcast::api {

/// The options of `llm build`, with the recipe read and every default filled in.
struct LlmPlan {
  quant::Recipe recipe;
  /// Only "auto" has one.
  llm::Target target = {};

  int kv_bits() const { return recipe.options.operand_bits; }
};

/// Fails before any work if the options make no sense, or do not suit the chip.
LlmPlan make_plan(const LlmBuildOptions& options, const qnn::Chip& chip);

/// The methods of a model that is a decoder alone.
llm::Methods methods_of(const LlmBuildOptions& options);

inline llm::Target target_of(const LlmBuildOptions& options) {
  return {options.target_sqnr_db, options.target_perplexity_rise, options.target_megabytes};
}

/// A user who chooses the precision has chosen its loss too, so only a default build is held to the task's metric.
inline bool has_default_precision(const LlmBuildOptions& options) {
  const bool has_default_scheme = options.scheme.empty() || options.scheme == "16a8w";
  return has_default_scheme && options.recipe.empty() && !target_of(options).is_given();
}

}  // namespace hexcast::api
