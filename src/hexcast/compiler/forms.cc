#include "hexcast/compiler/forms.h"

#include <array>

#include "hexcast/passes/passes.h"

namespace hexcast::compiler {

std::span<const Form> forms_to_try() {
  static constexpr std::array kForms = {
      Form{},
      Form{.name = "rows as they are", .stacks_rows = false},
      Form{.name = "attention by head", .splits_heads = true},
      Form{.name = "linear layers as convolutions", .convolves_linears = true},
      Form{.name = "by head, with convolutions", .convolves_linears = true, .splits_heads = true},
      Form{.name = "optimization level 2", .optimization_level = 2},
  };
  return kForms;
}

ir::Graph with_cheap_layouts(const ir::Graph& graph) {
  using namespace passes;
  return remove_no_ops(lower_ranks(lay_out(fold_factors(split_linears(graph)))));
}

ir::Graph in_form(ir::Graph graph, const Form& form) {
  using namespace passes;
  graph = put_off_row_factors(graph);
  graph = form.splits_heads ? fold_constants(split_heads(graph)) : merge_batches(graph);
  if (form.stacks_rows) graph = stack_rows(graph);
  if (form.convolves_linears) graph = convolve_linears(graph);
  return remove_no_ops(graph);
}

}  // namespace hexcast::compiler
