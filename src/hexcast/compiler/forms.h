#pragma once

#include <span>

#include "hexcast/ir/graph.h"
#include "hexcast/passes/npu_faults.h"

namespace hexcast::compiler {

/// One of several ways to give a model to Qualcomm's compiler. All compute the same, at different costs.
struct Form {
  std::string_view name = "default";
  bool stacks_rows = true;
  bool convolves_linears = false;
  bool splits_heads = false;
  int optimization_level = 3;
  passes::Workarounds workarounds = {};
};

/// The default, and then those that are cheaper for some models.
std::span<const Form> forms_to_try();

/// What every form does to a legalized graph, up to its layouts.
ir::Graph with_cheap_layouts(const ir::Graph& graph);

/// For a graph whose conversions are explicit.
ir::Graph in_form(ir::Graph graph, const Form& form);

}  // namespace hexcast::compiler
