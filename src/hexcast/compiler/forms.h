#pragma once

#include <span>

#include "hexcast/compiler/output_views.h"
#include "hexcast/ir/graph.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/chips.h"

namespace hexcast::compiler {

/// One of several ways to give a model to Qualcomm's compiler. All forms compute the same results, at different costs.
struct Form {
  std::string_view name = "default";
  bool stacks_rows = true;
  bool convolves_linears = false;
  bool splits_heads = false;
  /// Whether heads are split, sequences are tiled and strides are folded wherever that is usually cheaper.
  bool is_adaptive = true;
  int optimization_level = 3;
  OutputBlock output_block = {};
  /// These come from the options, and are the same in all forms.
  passes::Workarounds workarounds = {};
  bool has_quantized_ports = false;
  uint32_t vtcm_mb = 8;

  bool views_outputs() const { return output_block.rows > 0; }
};

inline constexpr std::string_view kLevel2Form = "optimization level 2";

/// Whether a block's KV cache and scores take more than a third of the VTCM. With all heads at once, the NPU would then
/// spill them to main memory several times.
bool has_large_kv_cache(const ir::Graph& graph, uint32_t vtcm_mb);

/// Returns the default form, and then the forms that are cheaper for some models.
std::span<const Form> forms_to_try();

/// Runs the passes that all forms share on a legalized graph, up to the choice of layouts.
ir::Graph with_cheap_layouts(const ir::Graph& graph, const qnn::Chip& chip);

/// Runs the form's own passes. The graph's conversions must already be explicit.
ir::Graph in_form(ir::Graph graph, const Form& form);

}  // namespace hexcast::compiler
